#include "server/model/keyring.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "sandbox/host.hpp"
#include "server/model/models.hpp"
#include "server/secrets/logins.hpp"

namespace lockstep::model {
namespace {

bool carriesKey(std::string_view header) {
  const std::string name = asciiLower(header);
  return name.ends_with("authorization") || name.ends_with("key") || name.ends_with("token") ||
         name.ends_with("secret") || name.ends_with("-auth");
}

bool maySign(const Provider& provider) {
  return provider.auth == Auth::sigv4 || (provider.preset == "bedrock" && !provider.settings.auth);
}

Keyring::Credential awsCredentialInVariables() {
  const auto read = [](const char* name) {
    return std::string(trim(environmentVariable(name).value_or("")));
  };
  return {read("AWS_SECRET_ACCESS_KEY"), read("AWS_ACCESS_KEY_ID"), read("AWS_SESSION_TOKEN")};
}

/// The JSON of an AWS `credential_process` or of a token, or else a key on the first line: password
/// managers put notes on later ones. Other JSON gives no key.
Keyring::Credential credentialPrinted(std::string_view output, const Provider& provider) {
  if (output.starts_with(utf8Bom)) output.remove_prefix(utf8Bom.size());
  const Json json = Json::tryParse(output).value_or(Json());
  if (maySign(provider) && json.contains("AccessKeyId"))
    return {json["SecretAccessKey"].text(), json["AccessKeyId"].text(),
            json["SessionToken"].text()};
  if (json.isString()) return {json.text()};
  for (const char* member : {"access_token", "accessToken", "token"}) {
    if (json[member].isString()) return {json[member].text()};
  }
  if (json.isObject() || json.isArray()) return {};
  return {std::string(trim(split(trim(output), '\n').front()))};
}

bool isUsable(const Keyring::Credential& credential, const Provider& provider) {
  return secrets::isWellFormedKey(credential.key) &&
         (provider.auth != Auth::sigv4 || secrets::isWellFormedKey(credential.accessKeyId));
}

}  // namespace

Keyring::Keyring(const config::Paths& paths, secrets::Redactor& redactor,
                 sandbox::UntrustedFolders untrusted)
    : paths_(&paths), redactor_(&redactor), untrusted_(std::move(untrusted)) {}

void Keyring::learnAmbientKeys(const config::Settings& settings) {
  for (const std::string& variable : keyVariables(settings)) {
    redactor_->add(environmentVariable(variable).value_or(""));
  }
  const Credential aws = awsCredentialInVariables();
  redactor_->add(aws.key);
  redactor_->add(aws.sessionToken);
  for (const auto& entry : settings.providers) {
    for (const auto& [name, value] : entry.second.headers) {
      // The last word, as in "Bearer KEY".
      if (carriesKey(name)) redactor_->add(split(trim(value), ' ').back());
    }
  }
}

void Keyring::learnLogins() const {
  try {
    logins();
  } catch (const Failure&) {
    return;  // Whoever needs a stored key will be told.
  }
}

std::map<std::string, std::string> Keyring::logins() const {
  // Read each time, so that a login takes effect in a running server.
  std::map<std::string, std::string> stored = secrets::readLogins(paths_->state);
  for (const auto& entry : stored) redactor_->add(entry.second);
  return stored;
}

Keyring::Source Keyring::sourceFor(const Provider& provider) const {
  const config::ProviderSettings& own = provider.settings;
  const bool takesKey = provider.auth != Auth::sigv4;
  const bool inVariable = !trim(environmentVariable(provider.keyVariable).value_or("")).empty();
  if (takesKey && inVariable && (own.apiKeyEnv || !own.apiKeyCommand)) return Source::variable;
  if (own.apiKeyCommand) return Source::command;
  if (takesKey && logins().contains(provider.name)) return Source::login;
  const bool inHeader = std::any_of(own.headers.begin(), own.headers.end(),
                                    [](const auto& header) { return carriesKey(header.first); });
  if (takesKey && inHeader) return Source::header;
  const Credential aws = awsCredentialInVariables();
  const bool signs = maySign(provider) && !aws.key.empty() && !aws.accessKeyId.empty();
  return signs ? Source::awsVariables : Source::none;
}

void Keyring::require(const Provider& provider) const {
  if (provider.needsKey && sourceFor(provider) == Source::none) {
    throw Failure(Fault::invalidArguments,
                  fmt::format("There is no key for {}. {}", provider.name, advice(provider)));
  }
}

Task<Keyring::Credential> Keyring::keyFor(const Provider& provider, std::stop_token stop) {
  const Source source = sourceFor(provider);
  Credential credential;
  if (source == Source::variable) {
    credential.key = trim(environmentVariable(provider.keyVariable).value_or(""));
  } else if (source == Source::login) {
    credential.key = logins()[provider.name];
  } else if (source == Source::awsVariables) {
    credential = awsCredentialInVariables();
  } else if (source == Source::command) {
    credential = co_await runKeyCommand(provider, std::move(stop));
  } else {
    require(provider);
    co_return credential;
  }
  if (provider.auth == Auth::sigv4 && credential.accessKeyId.empty()) {
    throw Failure(Fault::invalidArguments,
                  fmt::format("{} printed no AWS credentials. {}", describe(source, provider),
                              advice(provider)));
  }
  if (!isUsable(credential, provider)) {
    throw Failure(
        Fault::invalidArguments,
        fmt::format(
            "The key for {} from {} must be one word of printable ASCII, of at most 16 KiB.",
            provider.name, describe(source, provider)));
  }
  co_return credential;
}

std::string Keyring::printedAs(const Provider& provider) {
  return fmt::format("{}\n{}\n{}", provider.name, provider.baseUrl,
                     provider.settings.apiKeyCommand.value_or(""));
}

Task<Keyring::Credential> Keyring::runKeyCommand(const Provider& provider, std::stop_token stop) {
  const async::Mutex::Guard guard = co_await running_.lock(stop);
  if (const auto known = printed_.find(printedAs(provider)); known != printed_.end()) {
    co_return known->second;
  }
  sandbox::Command command{.argv = {"/bin/sh", "-c", provider.settings.apiKeyCommand.value_or("")},
                           .environment = sandbox::currentEnvironment()};
  command.environment["PATH"] = untrusted_.removeFrom(command.environment["PATH"]);
  // Long enough to unlock a password manager.
  constexpr std::chrono::minutes patience(2);
  const sandbox::Captured ran = co_await sandbox::runOnHost(command, patience, std::move(stop));
  Credential credential = credentialPrinted(ran.output, provider);
  if (!ran.succeeded() || credential.key.empty()) {
    // The command and both of its outputs could hold the key, so none of them is quoted.
    std::string outcome = fmt::format("exited with status {}", ran.exit.code);
    if (ran.exit.code == 127) outcome += " (its program is not on Lockstep's PATH)";
    if (ran.succeeded())
      outcome = trim(ran.output).empty() ? "printed nothing" : "printed JSON with no access token";
    if (ran.timedOut) outcome = "did not finish in two minutes";
    throw Failure(
        Fault::invalidArguments,
        fmt::format("`providers.{}.apiKeyCommand` {}. Run it in a terminal to see why; it "
                    "must print the key without reading input.",
                    provider.name, outcome));
  }
  redactor_->add(credential.key);
  redactor_->add(credential.sessionToken);
  if (isUsable(credential, provider)) printed_[printedAs(provider)] = credential;
  co_return credential;
}

std::string Keyring::describe(Source source, const Provider& provider) {
  switch (source) {
    case Source::variable: return "the variable " + provider.keyVariable;
    case Source::command: return fmt::format("`providers.{}.apiKeyCommand`", provider.name);
    case Source::login: return fmt::format("`lockstep login {}`", provider.name);
    case Source::header: return fmt::format("`providers.{}.headers`", provider.name);
    case Source::awsVariables: return "the variables AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
    case Source::none: break;
  }
  return "nowhere";
}

std::string Keyring::advice(const Provider& provider) {
  if (maySign(provider)) {
    return fmt::format(
        "Set {}AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or set `providers.{}.apiKeyCommand` to "
        "\"aws configure export-credentials\".",
        provider.auth == Auth::sigv4 ? "" : provider.keyVariable + ", or ", provider.name);
  }
  if (provider.preset == "vertex")
    return "Set `providers.vertex.apiKeyCommand` to \"gcloud auth print-access-token\".";
  const std::string variable = provider.keyVariable.empty()
                                   ? fmt::format("`providers.{}.apiKeyEnv`", provider.name)
                                   : provider.keyVariable;
  return fmt::format("Run `lockstep login {0}`, or set {1} or `providers.{0}.apiKeyCommand`.",
                     provider.name, variable);
}

}  // namespace lockstep::model
