#include "server/model/discovery.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/url.hpp"
#include "server/model/exchange.hpp"

namespace lockstep::model {
namespace {

constexpr std::chrono::seconds listPatience(15);

bool isOnThisMachine(const Provider& provider) {
  return Url::parse(provider.baseUrl).isLoopback() && !provider.settings.httpProxy;
}

bool mayBeOwnServer(const Provider& provider) {
  return provider.hosting == Hosting::own || (provider.preset.empty() && isOnThisMachine(provider));
}

bool givesFacts(const Provider& provider) {
  constexpr std::array services = {"anthropic", "groq", "mistral", "openrouter"};
  return mayBeOwnServer(provider) || std::ranges::count(services, provider.preset) > 0;
}

/// Which program a server is, whatever the settings call it.
std::string serverKind(const Provider& provider, const std::vector<ListedModel>& listed) {
  if (!mayBeOwnServer(provider)) return {};
  for (const ListedModel& model : listed) {
    if (model.owner == "llamacpp" || model.owner == "vllm") return model.owner;
    if (model.owner == "library") return "ollama";
    if (model.owner == "organization_owner") return "lmstudio";
  }
  return provider.preset;
}

Facts listedFacts(const std::vector<ListedModel>& listed, const std::string& model) {
  const auto found = std::ranges::find_if(
      listed, [&](const ListedModel& one) { return namesModel(one.name, model); });
  return found == listed.end() ? Facts() : found->facts;
}

}  // namespace

Task<std::vector<ListedModel>> Discovery::list(const Provider& provider, std::stop_token stop) {
  const async::Deadline patience(stop, listPatience);
  Exchange exchange(*gateway_, *redactor_, provider);
  const std::string noModel;
  Json answer;
  try {
    answer = co_await exchange.ask(Route::list, noModel, patience.token());
  } catch (const Cancelled&) {
    if (!patience.expired()) throw;
    throw Failure(Fault::ioError, fmt::format("{} did not list its models in {} s.", provider.name,
                                              listPatience.count()));
  }
  if (!answer.isArray() && !answer.contains("data")) {
    throw Failure(
        Fault::ioError,
        fmt::format("{0} sent no list of models. Check `providers.{0}.baseUrl`.", provider.name));
  }
  std::vector<ListedModel> models = readModelList(answer);
  for (ListedModel& model : models) {
    if (provider.dialect == Dialect::gemini && model.name.starts_with("models/"))
      model.name.erase(0, model.name.find('/') + 1);
    redactor_->redact(model.name);
  }
  co_return models;
}

Task<Json> Discovery::ask(const Target& target, Route route, std::stop_token stop) {
  async::Deadline patience(stop);
  if (route != Route::ollamaLoad) patience.restart(listPatience);
  Exchange exchange(*gateway_, *redactor_, target.provider);
  try {
    co_return co_await exchange.ask(route, target.model, patience.token());
  } catch (const Failure&) {
    async::throwIfCancelled(stop);
  }
  co_return Json();
}

Task<Facts> Discovery::askOllama(const Target& target, Loading loading, std::stop_token stop) {
  const Json details = co_await ask(target, Route::ollamaDetails, stop);
  Json running = co_await ask(target, Route::ollamaRunning, stop);
  if (running.isObject() && !readOllamaRunning(running, target.model).contextWindow &&
      loading == Loading::allowed) {
    co_await ask(target, Route::ollamaLoad, stop);
    running = co_await ask(target, Route::ollamaRunning, stop);
  }
  Facts facts = readOllamaRunning(running, target.model);
  facts.fillFrom(readOllamaDetails(details));
  co_return facts;
}

Task<> Discovery::learn(const Target& target, Loading loading, std::stop_token stop) {
  const Provider& provider = target.provider;
  const auto known = learned_.find(target.name());
  if (known != learned_.end()) {
    if (std::chrono::steady_clock::now() < known->second.expires) co_return;
  } else {
    // There is then too little left to learn to hold up a request for it.
    const bool knowsEnough = provider.hosting != Hosting::own && target.facts.contextWindow &&
                             (target.facts.price || provider.preset.empty());
    if (knowsEnough || !givesFacts(provider)) co_return;
  }
  // A key command that fails must not be run a second time for the request itself.
  co_await gateway_->fetchKey(provider, stop);
  std::vector<ListedModel> listed;
  try {
    listed = co_await list(provider, stop);
  } catch (const Failure&) {
    async::throwIfCancelled(stop);
  }
  co_await learnFrom(listed, target, loading, stop);
}

Task<> Discovery::learnFrom(const std::vector<ListedModel>& listed, const Target& target,
                            Loading loading, std::stop_token stop) {
  if (!givesFacts(target.provider)) co_return;
  const std::string kind = serverKind(target.provider, listed);
  Facts facts;
  if (kind == "ollama") {
    facts = co_await askOllama(target, loading, stop);
  } else if (kind == "llamacpp") {
    const Json answer = co_await ask(target, Route::llamaProperties, stop);
    facts = readLlamaProperties(answer);
  } else if (kind == "lmstudio") {
    const Json answer = co_await ask(target, Route::studioList, stop);
    facts = listedFacts(readModelList(answer), target.model);
  }
  facts.fillFrom(listedFacts(listed, target.model));
  // Ollama passes its "cloud" models on to a paid service.
  if (!kind.empty() && isOnThisMachine(target.provider) && !target.model.ends_with("cloud"))
    facts.price = Price();

  // A local server may be restarted with another window, or may not have loaded the model yet.
  std::chrono::seconds lifetime = std::chrono::minutes(kind.empty() && !listed.empty() ? 60 : 1);
  if (!kind.empty() && !facts.contextWindow) lifetime = {};
  Learned& learned = learned_[target.name()];
  facts.fillFrom(learned.facts);
  learned = {std::move(facts), std::chrono::steady_clock::now() + lifetime};
}

Facts Discovery::factsOf(const Target& target) const {
  const auto known = learned_.find(target.name());
  return known == learned_.end() ? Facts() : known->second.facts;
}

}  // namespace lockstep::model
