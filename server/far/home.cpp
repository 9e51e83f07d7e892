#include "server/far/home.hpp"

#include <fmt/format.h>

#include <array>

#include "base/text.hpp"
#include "base/url.hpp"
#include "protocol/only_members.hpp"
#include "server/model/models.hpp"
#include "workspace/paths/small_file.hpp"

namespace lockstep::far {
namespace {

/// Both are lists of what goes, so that a new setting stays at home until someone has judged it.
/// MCP servers and extensions name this machine's programs and hold tokens.
constexpr std::array<std::string_view, 12> lentKeys = {
    "model", "models",       "effort", "maxCost", "mode",        "maxSteps",
    "rules", "testCommands", "edits",  "sandbox", "checkpoints", "maxSubagents"};
constexpr std::array<std::string_view, 8> lentProviderKeys = {
    "api",    "contextWindow", "maxOutputTokens", "extraBody",
    "region", "project",       "maxRetries",      "stallTimeout"};

/// Enough to write its requests. An address may hold a password or a token, so it gets only the
/// parts that choose a dialect.
Json describeProvider(const config::Settings& settings, const std::string& name) {
  const model::Provider provider = model::findProvider(settings, name);
  Json lent = onlyMembers(settings.values["providers"][name], lentProviderKeys);
  lent.setIfPresent("api", provider.settings.api);
  if (!provider.settings.baseUrl && !model::isCloudPreset(name)) return lent;
  std::string address = provider.settings.baseUrl.value_or("");
  if (address.empty() && name == "azure")
    address = environmentVariable("AZURE_OPENAI_ENDPOINT").value_or("");
  // The variables that the other clouds take their address from are not there.
  if (name == "bedrock" && !provider.region.empty()) lent.set("region", provider.region);
  if (name == "vertex" && !lent.contains("project")) lent.set("project", "at-home");
  if (address.empty()) return lent;
  const Url url = Url::parse(address);
  const std::string_view path =
      model::isCloudPreset(name) ? url.rest.substr(0, url.rest.find('?')) : "/v1";
  lent.set("baseUrl",
           fmt::format("{}://{}{}", url.scheme.value_or("https"), url.hostAndPort, path));
  return lent;
}

model::Gateway::Way wayAtHome(const config::Settings& settings) {
  return settings.keyProxy ? model::Gateway::Way::keyProxy : model::Gateway::Way::direct;
}

}  // namespace

Home::Home(const config::Paths& paths, const config::Settings& settings,
           sandbox::UntrustedFolders untrusted)
    : paths_(paths),
      settings_(settings),
      untrusted_(std::move(untrusted)),
      models_({wayAtHome(settings), "Lockstep on your own machine", maxModelRequestBytes, true},
              settings, paths, untrusted_) {}

sandbox::Environment Home::environment() const {
  sandbox::Environment variables = sandbox::currentEnvironment();
  for (const std::string& name : model::keyVariables(settings_)) variables.erase(name);
  return variables;
}

Json Home::lent() {
  models_.providersChanged(wayAtHome(settings_));
  Json values = onlyMembers(settings_.values, lentKeys);
  if (values.contains("sandbox")) {
    // Which sandbox works is a fact about a machine, but an editor's options are for a workspace.
    for (const std::string key : {"backend", "docker"}) {
      const auto origin = settings_.origins.lower_bound("sandbox." + key);
      const bool fromEditor = origin != settings_.origins.end() &&
                              origin->first.starts_with("sandbox." + key) &&
                              origin->second == "initializationOptions";
      if (!fromEditor) values.edit("sandbox").erase(key);
    }
  }
  for (const std::string& name : model::providerNames(settings_)) {
    if (!settings_.providers.contains(name) &&
        !settings_.model.value_or("").starts_with(name + "/"))
      continue;
    try {
      Json provider = describeProvider(settings_, name);
      values.edit("providers").set(name, std::move(provider));
    } catch (const Failure&) {
      // Its first request then comes home, and is answered with what is wrong.
      values.edit("providers").set(name, {{"baseUrl", "http://localhost/v1"}});
    }
  }
  Json policy = settings_.values["teamPolicy"];
  // It is checked here, where the true addresses are.
  policy.erase("allowedProviders");
  policy.editMembers();
  Json lent{{"settings", std::move(values)},
            {"policy", std::move(policy)},
            {"broken", !settings_.errors.empty()},
            {"instructions", workspace::readSmallFile(paths_.config / "AGENTS.md")}};
  models_.redactor().keysOnly().redact(lent);
  return lent;
}

Task<> Home::serveModelRequest(Fd connection, std::stop_token stop) {
  try {
    co_await models_.serveClient(std::move(connection), std::move(stop));
  } catch (const Failure&) {
    co_return;  // The far side has hung up.
  }
}

std::string Home::redacted(std::string text) const {
  return models_.redactor().redacted(std::move(text));
}

}  // namespace lockstep::far
