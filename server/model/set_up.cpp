#include "server/model/set_up.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/async/scope.hpp"
#include "base/text.hpp"
#include "base/url.hpp"
#include "server/config/amend.hpp"
#include "server/config/team.hpp"
#include "server/model/catalog.hpp"
#include "server/model/discovery.hpp"
#include "server/model/route.hpp"
#include "server/secrets/logins.hpp"

namespace lockstep::model {
namespace {

// No provider or model has such a name.
constexpr const char* otherAddress = "/address";
constexpr const char* otherKey = "/key";
constexpr const char* otherModel = "/model";

constexpr size_t longestTypedAnswer = 2048;
constexpr size_t mostOfferedModels = 1000;

/// Asks providers for their models with the keys that are there now.
struct Scout {
  Scout(const config::Settings& settings, const config::Paths& paths,
        const sandbox::UntrustedFolders& untrusted)
      : gateway(Gateway::Way::direct, settings, paths, redactor, untrusted) {}

  secrets::Redactor redactor;
  Gateway gateway;
  Discovery discovery{gateway, redactor};
};

struct Candidate {
  Provider provider;
  /// Why it can be used at once. Empty if it cannot.
  std::string readiness;
};

Task<> lookForServer(Scout& scout, Candidate& candidate, std::stop_token stop) {
  const async::Deadline patience(stop, std::chrono::seconds(3));
  try {
    co_await scout.discovery.list(candidate.provider, patience.token());
    candidate.readiness =
        fmt::format("running at {}", Url::parse(candidate.provider.baseUrl).hostAndPort);
  } catch (const Failure&) {
    co_return;
  }
}

Task<std::vector<Candidate>> findCandidates(Scout& scout, const config::Settings& settings,
                                            std::stop_token stop) {
  std::vector<Candidate> found;
  for (const std::string& name : providerNames(settings)) {
    try {
      found.push_back({findProvider(settings, name)});
    } catch (const Failure&) {
      continue;  // The team policy forbids it, or it is a cloud whose account is not known.
    }
  }
  async::TaskGroup looking;
  for (Candidate& candidate : found) {
    if (const std::optional<std::string> origin = scout.gateway.keyOrigin(candidate.provider)) {
      candidate.readiness = "key from " + *origin;
    } else if (candidate.provider.hosting == Hosting::own) {
      looking.spawn(lookForServer(scout, candidate, stop));
    } else if (!candidate.provider.needsKey) {
      candidate.readiness = "in your settings";
    }
  }
  co_await looking.join();
  async::throwIfCancelled(stop);
  std::ranges::stable_partition(found, [](const Candidate& one) { return !one.readiness.empty(); });
  co_return found;
}

SetUp::Option optionFor(const Candidate& candidate) {
  const Provider& provider = candidate.provider;
  std::string detail = candidate.readiness;
  if (detail.empty()) {
    detail = provider.hosting == Hosting::own
                 ? fmt::format("not running at {}", Url::parse(provider.baseUrl).hostAndPort)
                 : "needs a key";
  }
  return {provider.name, provider.name, std::move(detail)};
}

std::string inBrief(const Facts& facts) {
  std::vector<std::string> parts;
  if (facts.contextWindow) parts.push_back(fmt::format("{}K window", *facts.contextWindow / 1000));
  if (facts.price) {
    parts.push_back(fmt::format("${:g} in and ${:g} out for a million tokens", facts.price->input,
                                facts.price->output));
  }
  return join(parts, ", ");
}

bool isOneWord(std::string_view text) {
  return !text.empty() && printable(text) == text &&
         text.find_first_of(" \t\n") == std::string_view::npos;
}

}  // namespace

SetUp::SetUp(config::Paths paths, config::Settings settings, sandbox::UntrustedFolders untrusted)
    : paths_(std::move(paths)), settings_(std::move(settings)), untrusted_(std::move(untrusted)) {}

SetUp::Step SetUp::ask(Stage stage, Step step) {
  stage_ = stage;
  asked_ = step;
  return step;
}

SetUp::Step SetUp::again(std::string problem) const {
  Step step = asked_;
  step.hint = std::move(problem);
  return step;
}

Task<SetUp::Step> SetUp::start(std::stop_token stop) {
  settings_.requireValid();
  Scout scout(settings_, paths_, untrusted_);
  const std::vector<Candidate> candidates =
      co_await async::finally(findCandidates(scout, settings_, stop), scout.gateway.close());
  Step step{.title = "Where is your model?"};
  std::ranges::transform(candidates, std::back_inserter(step.options), optionFor);
  step.options.push_back({otherAddress, "Another address", "any compatible server or gateway"});
  co_return ask(Stage::provider, std::move(step));
}

Task<SetUp::Step> SetUp::answer(std::string given, std::stop_token stop) {
  if (given.starts_with(utf8Bom)) given.erase(0, utf8Bom.size());
  given = std::string(trim(given));
  if (given.empty()) given = asked_.suggestion;
  if (stage_ == Stage::provider && Url::parse(given).isHttp()) askForAddress();
  if (!asked_.options.empty() && std::ranges::count(asked_.options, given, &Option::value) == 0)
    co_return again("That is not one of the choices.");
  if (stage_ != Stage::key && given.size() > longestTypedAnswer)
    co_return again("An answer can have 2,048 bytes at most.");
  switch (stage_) {
    case Stage::provider: co_return co_await takeProvider(std::move(given), stop);
    case Stage::address: co_return takeAddress(std::move(given));
    case Stage::api:
      added_.api = given;
      co_return ask(Stage::name, {.title = "A name for it",
                                  .hint = "Its models will be called NAME/MODEL.",
                                  .suggestion = "custom"});
    case Stage::name: co_return takeName(std::move(given));
    case Stage::key: co_return co_await takeKey(std::move(given), stop);
    case Stage::model:
      if (given == otherKey) co_return askForKey();
      if (given == otherAddress) {
        settings_.providers.erase(provider_);
        co_return askForAddress();
      }
      co_return given == otherModel ? askForModelName("As the provider spells it.") : finish(given);
    case Stage::modelName:
      co_return isOneWord(given) ? finish(given) : again("A model's name is one word.");
    case Stage::done: break;
  }
  throw Failure(Fault::invalidArguments, "The set-up has ended. Start it again.");
}

Task<SetUp::Step> SetUp::takeProvider(std::string name, std::stop_token stop) {
  if (name == otherAddress) co_return askForAddress();
  provider_ = std::move(name);
  const Provider provider = findProvider(settings_, provider_);
  const Scout scout(settings_, paths_, untrusted_);
  if (provider.needsKey && !scout.gateway.keyOrigin(provider)) co_return askForKey();
  co_return co_await askForModel(stop);
}

SetUp::Step SetUp::askForAddress() {
  return ask(Stage::address,
             {.title = "Its address", .hint = "Such as https://llm.example.com/v1"});
}

SetUp::Step SetUp::takeAddress(std::string address) {
  // LM Studio, for one, shows the URL of its list of models.
  if (address.ends_with("/v1/models")) address.erase(address.rfind('/'));
  Provider pasted{.baseUrl = std::move(address)};
  removePastedRoute(pasted);
  address = std::move(pasted.baseUrl);
  const Url url = Url::parse(address);
  if (!url.isHttp() || url.hostAndPort.empty() || !isOneWord(address))
    return again("An address starts with https:// or http://, and has no spaces.");
  if (url.userInfo) return again("Leave the key out of the address: it is asked for later.");
  added_.baseUrl = std::move(address);
  Step step{.title = "Which API does it speak?"};
  step.options = {{std::string(apiName(Api::chat)), "OpenAI Chat Completions", "most servers do"},
                  {std::string(apiName(Api::responses)), "OpenAI Responses"},
                  {std::string(apiName(Api::anthropic)), "Anthropic Messages"}};
  return ask(Stage::api, std::move(step));
}

SetUp::Step SetUp::takeName(std::string name) {
  if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") != std::string::npos)
    return again("A name has only a to z, digits, - and _.");
  if (std::ranges::count(providerNames(settings_), name) > 0)
    return again(fmt::format("There is already a provider called {}. Give another name.", name));
  config::requireProvider(settings_.team, name, added_.baseUrl.value_or(""), "");
  provider_ = std::move(name);
  settings_.providers[provider_] = added_;
  return askForKey();
}

SetUp::Step SetUp::askForKey() {
  const bool needed = findProvider(settings_, provider_).needsKey;
  return ask(Stage::key,
             {.title = "The key for " + provider_,
              .hint = fmt::format("It is kept in {}, which only you can read.{}",
                                  secrets::loginsFile(paths_.state).string(),
                                  needed ? "" : " Leave it empty if the server needs none."),
              .secret = true});
}

Task<SetUp::Step> SetUp::takeKey(std::string key, std::stop_token stop) {
  std::optional<std::string> stored;
  if (!key.empty() || findProvider(settings_, provider_).needsKey) {
    if (!secrets::isWellFormedKey(key))
      co_return again("A key is one word of printable ASCII, of at most 16 KiB.");
    stored = std::move(key);
  }
  // With no key, one that was stored under this name for another address must go.
  secrets::changeLogin(paths_.state, provider_, stored);
  if (added_.baseUrl) co_await completeAddress(stop);
  co_return co_await askForModel(stop);
}

Task<> SetUp::completeAddress(std::stop_token stop) {
  const std::string given = added_.baseUrl.value_or("");
  const std::string_view path = Url::parse(given).rest;
  if (path.find("/v1") != std::string_view::npos || path.find('?') != std::string_view::npos)
    co_return;
  const std::vector<std::string> addresses = {given, given + "/v1"};
  for (const std::string& address : addresses) {
    config::Settings tried = settings_;
    tried.providers[provider_].baseUrl = address;
    Scout scout(tried, paths_, untrusted_);
    try {
      const Provider provider = findProvider(tried, provider_);
      co_await async::finally(scout.discovery.list(provider, stop), scout.gateway.close());
      added_.baseUrl = address;
      settings_.providers[provider_] = added_;
      co_return;
    } catch (const Failure&) {
      async::throwIfCancelled(stop);
    }
  }
}

Task<SetUp::Step> SetUp::askForModel(std::stop_token stop) {
  const Provider provider = findProvider(settings_, provider_);
  const Catalog catalog(paths_);
  Scout scout(settings_, paths_, untrusted_);
  Step step{.title = "Which model?"};
  std::vector<ListedModel> listed;
  if (provider.listsModels()) {
    try {
      listed = co_await async::finally(scout.discovery.list(provider, stop), scout.gateway.close());
      if (listed.empty()) step.hint = provider_ + " lists no models.";
    } catch (const Failure& failure) {
      step.hint = failure.what();
    }
    async::throwIfCancelled(stop);
  } else {
    for (const std::string& name : catalog.names()) {
      if (name.starts_with(provider_ + "/")) listed.push_back({name.substr(provider_.size() + 1)});
    }
  }
  for (ListedModel& model : listed) {
    if (!isOneWord(model.name) || step.options.size() == mostOfferedModels) continue;
    const Target target{provider, model.name};
    model.facts.fillFrom(catalog.factsOf(target));
    step.options.push_back({model.name, model.name, inBrief(model.facts)});
  }
  // A provider also lists models for speech and pictures, of which the catalogue knows nothing.
  std::ranges::stable_partition(step.options,
                                [](const Option& one) { return !one.detail.empty(); });
  std::ranges::stable_partition(step.options, [](const Option& one) {
    return asciiLower(one.value).find("embed") == std::string::npos;
  });

  const Keyring::Source source = Keyring(paths_, scout.redactor, {}).sourceFor(provider);
  if (!step.hint.empty() && (source == Keyring::Source::none || source == Keyring::Source::login))
    step.options.push_back({otherKey, "Give another key"});
  if (!step.hint.empty() && added_.baseUrl)
    step.options.push_back({otherAddress, "Give another address"});
  if (step.options.empty()) co_return askForModelName(step.hint);
  step.options.push_back({otherModel, "Type a model's name"});
  co_return ask(Stage::model, std::move(step));
}

SetUp::Step SetUp::askForModelName(const std::string& hint) {
  return ask(Stage::modelName, {.title = "The model's name", .hint = hint});
}

SetUp::Step SetUp::finish(const std::string& model) {
  const std::string name = provider_ + "/" + model;
  std::vector<config::Amendment> amendments = {{{"model"}, name}};
  if (added_.baseUrl) {
    const Json entry{{"api", added_.api}, {"baseUrl", added_.baseUrl}};
    amendments.push_back({{"providers", provider_}, entry});
  }
  config::amendUserSettings(paths_, amendments);
  return ask(Stage::done, {.title = fmt::format("The model is now {}, in {}.", name,
                                                (paths_.config / "config.json").string()),
                           .model = name});
}

}  // namespace lockstep::model
