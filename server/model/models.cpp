#include "server/model/models.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/text.hpp"
#include "base/url.hpp"
#include "server/config/team.hpp"
#include "server/model/catalog.hpp"
#include "server/model/completion.hpp"
#include "server/model/discovery.hpp"

namespace lockstep::model {
namespace {

void warnOfKey(const Provider& provider, bool hasKey, bool keyProxy,
               std::vector<config::Check>& checks) {
  using Status = config::Check::Status;
  if (hasKey && provider.baseUrl.starts_with("http:") &&
      !Url::parse(provider.baseUrl).isLoopback()) {
    checks.push_back({"key", Status::warning, "the key crosses the network unencrypted",
                      fmt::format("Use https in `providers.{}.baseUrl`.", provider.name)});
  }
  if (keyProxy && environmentVariable(provider.keyVariable)) {
    checks.push_back({"key", Status::warning, "`keyProxy` is set, but this process has the key too",
                      fmt::format("Set {} only for `lockstep proxy`.", provider.keyVariable)});
  }
}

std::string windowAdviceFor(const Provider& provider) {
  if (provider.preset == "ollama") return "Ollama takes its window from OLLAMA_CONTEXT_LENGTH.";
  if (provider.preset == "llamacpp") return "llama-server takes its window from --ctx-size.";
  if (provider.preset == "vllm") return "vLLM takes its window from --max-model-len.";
  return provider.preset == "lmstudio" ? "LM Studio sets the window when it loads a model." : "";
}

/// `running` is what the server says that it runs with.
void warnOfWindow(const Target& target, std::optional<int64_t> running,
                  std::vector<config::Check>& checks) {
  constexpr int64_t leastWorkable = 16'000;
  std::string detail;
  if (running && *running < target.contextWindow()) {
    detail = fmt::format("`contextWindow` is {}, but the model runs with {} tokens",
                         target.contextWindow(), *running);
  } else if (running && *running < leastWorkable) {
    detail = fmt::format("{} tokens leave little room beside the instructions and tools", *running);
  } else if (target.provider.preset == "ollama" && !target.facts.contextWindow) {
    detail = "Ollama has not loaded the model, so its window is unknown until the first request";
  } else {
    return;
  }
  checks.push_back(
      {"context window", config::Check::Status::warning, detail, windowAdviceFor(target.provider)});
}

ModelInfo infoOf(const Target& target) {
  return {.name = target.name(),
          .contextWindow = target.contextWindow(),
          .maxOutputTokens = target.replyTokens(),
          .vision = target.facts.vision.value_or(true),
          .facts = target.facts,
          .windowAdvice = windowAdviceFor(target.provider)};
}

Task<std::string> download(http::Client& client, std::string url, std::stop_token stop) {
  constexpr size_t longestCatalog = size_t{64} << 20;
  const http::Request request{.url = std::move(url), .stallTimeout = std::chrono::seconds(30)};
  http::Response response = co_await client.send(request, stop);
  if (response.status() != 200)
    throw Failure(Fault::ioError, fmt::format("It answered HTTP {}.", response.status()));
  co_return co_await response.readAll(longestCatalog, stop);
}

Gateway::Way wayFor(const config::Settings& settings) {
  return settings.keyProxy ? Gateway::Way::keyProxy : Gateway::Way::direct;
}

}  // namespace

struct Models::State {
  const config::Settings& settings;
  const config::Paths& paths;
  secrets::Redactor& redactor;
  Gateway gateway;
  Catalog catalog{paths};
  Discovery discovery{gateway, redactor};
  /// By model and effort.
  std::map<std::pair<std::string, std::optional<config::Effort>>, Concessions> concessions;

  /// With all that is known of it. It may lack its key.
  Target find(const std::string& name) const {
    Target found = Target::find(settings, name);
    found.facts.fillFrom(discovery.factsOf(found));
    found.facts.fillFrom(catalog.factsOf(found));
    return found;
  }

  Target target(const std::optional<std::string>& name) const {
    const std::string chosen = name && !name->empty() ? *name : settings.model.value_or("");
    if (chosen.empty()) {
      throw Failure(Fault::invalidArguments, "No model is set. " + howToSetModel());
    }
    Target found = find(chosen);
    gateway.requireKey(found.provider);
    return found;
  }

  std::string howToSetModel() const {
    return fmt::format(
        "Run `lockstep login` to choose one, or your editor's Lockstep command for that. It writes "
        "\"model\" in {}.",
        (paths.config / "config.json").string());
  }

  /// Those that the catalogue or the settings name.
  std::set<std::string> knownNames() const {
    const std::vector<std::string> listed = catalog.names();
    std::set<std::string> names(listed.begin(), listed.end());
    for (const Json::Member& entry : settings.values["models"].members()) names.insert(entry.key);
    if (settings.model) names.insert(*settings.model);
    return names;
  }

  /// Why entries of the `models` setting apply to nothing.
  std::vector<std::string> unusedEntries() const {
    const std::vector<std::string> providers = providerNames(settings);
    std::vector<std::string> reasons;
    for (const Json::Member& entry : settings.values["models"].members()) {
      const size_t slash = entry.key.find('/');
      if (slash != std::string::npos &&
          std::ranges::count(providers, entry.key.substr(0, slash)) > 0)
        continue;
      reasons.push_back(fmt::format(
          "\"{}\" in `models` is ignored. Name it PROVIDER/MODEL, where the provider is one of {}.",
          firstLine(entry.key, 200), join(providers, ", ")));
    }
    return reasons;
  }

  Task<> addModelsOf(std::string name, Listing& listing, bool withFacts, std::stop_token stop) {
    const std::string prefix = name + "/";
    bool asked = false;
    try {
      const Provider provider = findProvider(settings, name);
      std::vector<ListedModel> models;
      if (provider.listsModels()) models = co_await discovery.list(provider, stop);
      asked = provider.listsModels();
      const std::set<std::string> known = withFacts ? knownNames() : std::set<std::string>();
      for (const ListedModel& model : models) {
        // Facts are kept under the name that the settings use.
        const std::string untagged = model.name.substr(0, model.name.rfind(':'));
        const bool respelled =
            namesModel(model.name, untagged) && known.contains(prefix + untagged);
        const Target listed{provider, respelled ? untagged : model.name};
        listing.names.push_back(listed.name());
        if (!withFacts) continue;
        co_await discovery.learnFrom(models, listed, Discovery::Loading::avoided, stop);
      }
    } catch (const Failure& failure) {
      listing.errors.emplace_back(failure.what());
      if (!withFacts) co_return;
    }
    if (asked) co_return;
    for (const std::string& known : knownNames()) {
      if (known.starts_with(prefix)) listing.names.push_back(known);
    }
  }

  Task<Listing> list(bool withFacts, std::stop_token stop) {
    Listing listing;
    const std::vector<std::string> providers = co_await gateway.providersInUse(stop);
    async::TaskGroup asking;
    for (const std::string& name : providers)
      asking.spawn(addModelsOf(name, listing, withFacts, stop));
    co_await asking.join();
    async::throwIfCancelled(stop);
    std::sort(listing.names.begin(), listing.names.end());
    listing.names.erase(std::unique(listing.names.begin(), listing.names.end()),
                        listing.names.end());
    std::sort(listing.errors.begin(), listing.errors.end());
    co_return listing;
  }

  Task<config::Check> checkProvider(const Target& target, std::stop_token stop) {
    using Status = config::Check::Status;
    const Provider& provider = target.provider;
    config::Check check{.name = "provider"};
    if (!provider.listsModels()) {
      check.detail = provider.name + " has no list of models to ask for; --live tries a request";
      co_return check;
    }
    try {
      const std::vector<ListedModel> listed = co_await discovery.list(provider, stop);
      co_await discovery.learnFrom(listed, target, Discovery::Loading::avoided, stop);
      std::vector<std::string> models;
      models.reserve(listed.size());
      for (const ListedModel& model : listed) models.push_back(model.name);
      const auto serves = [&](const std::string& model) { return namesModel(model, target.model); };
      check.detail =
          fmt::format("{} answers at {}", provider.name, Url::parse(provider.baseUrl).hostAndPort);
      if (std::none_of(models.begin(), models.end(), serves)) {
        const std::optional<std::string> nearest = nearestWord(target.model, models);
        check.status = Status::warning;
        check.detail += fmt::format(", but does not list {}", target.model);
        check.fix = nearest ? fmt::format("Did you mean {}/{}?", provider.name, *nearest)
                            : "Check the model's name, unless it is an alias.";
      }
    } catch (const Cancelled&) {
      throw;
    } catch (const Failure& failure) {
      // Not every server that answers prompts lists its models, so this proves no fault.
      check.status = Status::warning;
      check.detail = fmt::format("{} could not be asked for its models", provider.name);
      check.fix = failure.what();
    }
    co_return check;
  }
};

Models::Models(const config::Settings& settings, const config::Paths& paths,
               secrets::Redactor& redactor, sandbox::UntrustedFolders untrusted)
    : state_(
          new State{settings, paths, redactor,
                    Gateway(wayFor(settings), settings, paths, redactor, std::move(untrusted))}) {}

Models::~Models() = default;

void Models::providersChanged() {
  state_->gateway.providersChanged(wayFor(state_->settings));
  state_->discovery.forget();
  // Not erased: a request that is under way refers to its own.
  for (auto& entry : state_->concessions) entry.second = {};
}

ModelInfo Models::resolve(const std::optional<std::string>& name) const {
  return infoOf(state_->target(name));
}

Task<ModelInfo> Models::describe(std::optional<std::string> name, std::stop_token stop) {
  const Target target = state_->target(name);
  co_await state_->discovery.learn(target, Discovery::Loading::allowed, std::move(stop));
  co_return infoOf(state_->find(target.name()));
}

Task<Reply> Models::complete(const Request& request, const Observer& observer,
                             std::stop_token stop) {
  const Target target = state_->target(request.model);
  Concessions& concessions = state_->concessions[{target.name(), request.effort}];
  co_return co_await model::complete(state_->gateway, state_->redactor, target, request,
                                     concessions, observer, std::move(stop));
}

Task<Models::Listing> Models::list(std::stop_token stop) {
  return state_->list(false, std::move(stop));
}

Task<Models::Survey> Models::survey(std::stop_token stop) {
  Listing listing = co_await state_->list(true, std::move(stop));
  std::set<std::string> names(listing.names.begin(), listing.names.end());
  if (names.empty()) names = state_->knownNames();
  for (const Json::Member& entry : state_->settings.values["models"].members())
    names.insert(entry.key);
  if (const std::optional<std::string>& chosen = state_->settings.model) names.insert(*chosen);
  Survey found{.errors = std::move(listing.errors)};
  for (std::string& reason : state_->unusedEntries()) found.errors.push_back(std::move(reason));
  for (const std::string& name : names) {
    try {
      found.models.push_back(infoOf(state_->find(name)));
    } catch (const Failure&) {
      continue;  // Its provider is not set up, or is forbidden.
    }
  }
  co_return found;
}

Task<size_t> Models::refresh(std::stop_token stop) {
  const std::string url =
      environmentVariable("LOCKSTEP_MODELS_URL").value_or("https://models.dev/api.json");
  config::requireUrl(state_->settings.team, url);
  http::Client client;
  std::map<std::string, Facts> models;
  std::string fault = "It lists no models.";
  try {
    const std::string body = co_await download(client, url, stop);
    models = readModelsDev(Json::tryParse(body).value_or(Json()), providerNames(state_->settings));
  } catch (const Failure& failure) {
    fault = failure.what();
  }
  co_await client.close();
  if (models.empty()) {
    throw Failure(Fault::ioError,
                  fmt::format("Cannot refresh the catalogue from {}, so it stays as it was. {}",
                              Url::parse(url).hostAndPort, fault));
  }
  const size_t count = models.size();
  state_->catalog.store(std::move(models));
  co_return count;
}

Task<std::vector<config::Check>> Models::check(std::stop_token stop) {
  using Status = config::Check::Status;
  std::vector<config::Check> checks;
  if (!state_->settings.model) {
    checks.push_back({"model", Status::fault, "no model is set", state_->howToSetModel()});
    co_return checks;
  }
  Target target;
  std::optional<std::string> origin;
  try {
    target = state_->target(std::nullopt);
    origin = state_->gateway.keyOrigin(target.provider);
  } catch (const Failure& failure) {
    checks.push_back({"model", Status::fault,
                      state_->settings.model.value_or("") + " cannot be used", failure.what()});
    co_return checks;
  }
  config::Check reached = co_await state_->checkProvider(target, std::move(stop));
  target = state_->find(target.name());
  checks.push_back(
      {"model", Status::ok,
       fmt::format("{} by {}, {} window of {} tokens, {}", target.name(),
                   apiName(target.provider.api), target.facts.contextWindow ? "a" : "an assumed",
                   target.contextWindow(), origin ? "key from " + *origin : "no key")});
  warnOfKey(target.provider, origin.has_value(), state_->settings.keyProxy, checks);
  warnOfWindow(target, state_->discovery.factsOf(target).contextWindow, checks);
  checks.push_back(std::move(reached));
  for (std::string& reason : state_->unusedEntries())
    checks.push_back({"models", Status::warning, std::move(reason)});
  co_return checks;
}

Task<> Models::fetchKey(std::optional<std::string> name, std::stop_token stop) {
  const Target target = state_->target(name);
  co_await state_->gateway.fetchKey(target.provider, stop);
}

Task<> Models::shutdown() { return state_->gateway.close(); }

}  // namespace lockstep::model
