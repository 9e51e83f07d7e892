#include "server/model/models.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/digest.hpp"
#include "base/text.hpp"
#include "base/url.hpp"
#include "server/model/encoder.hpp"
#include "server/model/exchange.hpp"

namespace lockstep::model {
namespace {

using std::chrono::milliseconds;

/// A provider that asks for more has a quota to refill, and the user should choose what to do.
constexpr std::chrono::minutes longestWait(10);
constexpr std::chrono::seconds listPatience(15);

/// Half a second, doubling to eight, less up to a quarter so that clients do not return together.
milliseconds backOff(int retry) {
  const milliseconds full(500 << std::min(retry - 1, 4));
  return full - full * std::stoi(randomHex(1), nullptr, 16) / 1024;
}

std::string describeWait(milliseconds wait) {
  const double seconds = std::chrono::duration<double>(wait).count();
  if (wait < std::chrono::milliseconds(100)) return "a moment";
  if (seconds >= 120) return fmt::format("{:.0f} minutes", seconds / 60);
  return seconds < 10 ? fmt::format("{:.1f} s", seconds) : fmt::format("{:.0f} s", seconds);
}

/// How long to wait before this retry, having told the user. Throws if there is to be none.
milliseconds planRetry(const PassingFailure& failure, int retry, int most,
                       const Observer& observer) {
  if (retry > most) {
    const std::string tally = most == 0 ? "" : fmt::format(" Gave up after {} tries.", retry);
    throw Failure(Fault::ioError, failure.what() + tally);
  }
  const milliseconds wait = failure.wait().value_or(backOff(retry));
  if (wait > longestWait) {
    throw Failure(Fault::ioError,
                  fmt::format("{} It asks for a wait of {}. Try again then, or use another model.",
                              failure.what(), describeWait(wait)));
  }
  if (observer.onRetry) {
    observer.onRetry(fmt::format("{} Retrying in {} ({} of {}).", failure.what(),
                                 describeWait(wait), retry, most));
  }
  return wait;
}

void warnOfSettings(const Provider& provider, bool hasKey, bool keyProxy,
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
  if (provider.name == "ollama" && !provider.settings.contextWindow) {
    checks.push_back(
        {"context window", Status::warning,
         "Ollama drops, without a word, what does not fit its window",
         "Set `providers.ollama.contextWindow` to the OLLAMA_CONTEXT_LENGTH that it runs with."});
  }
}

}  // namespace

struct Models::State {
  const config::Settings& settings;
  const config::Paths& paths;
  secrets::Redactor& redactor;
  Gateway gateway;

  Target target(const std::optional<std::string>& name) const {
    const std::string chosen = name && !name->empty() ? *name : settings.model.value_or("");
    if (chosen.empty()) {
      throw Failure(Fault::invalidArguments, "No model is set. " + howToSetModel());
    }
    Target found = Target::find(settings, chosen);
    gateway.requireKey(found.provider);
    return found;
  }

  std::string howToSetModel() const {
    return fmt::format(
        "Put {{\"model\": \"PROVIDER/MODEL\"}} in {}, or pass --model to `lockstep run`. The "
        "providers are {}. "
        "A hosted one also needs its key: run `lockstep login PROVIDER`, or set its usual "
        "variable, such as ANTHROPIC_API_KEY.",
        (paths.config / "config.json").string(), join(providerNames(settings), ", "));
  }

  Task<std::vector<std::string>> modelsOf(const Provider& provider, std::stop_token stop) {
    const async::Deadline patience(stop, listPatience);
    Exchange exchange(gateway, redactor, provider);
    try {
      co_return co_await exchange.list(patience.token());
    } catch (const Cancelled&) {
      if (!patience.expired()) throw;
      throw Failure(Fault::ioError, fmt::format("{} did not list its models in {} s.",
                                                provider.name, listPatience.count()));
    }
  }

  Task<> addModelsOf(std::string name, Listing& listing, std::stop_token stop) {
    try {
      const Provider provider = findProvider(settings, name);
      const std::vector<std::string> models = co_await modelsOf(provider, std::move(stop));
      for (const std::string& model : models)
        listing.names.push_back(fmt::format("{}/{}", name, model));
    } catch (const Failure& failure) {
      listing.errors.emplace_back(failure.what());
    }
  }

  Task<config::Check> checkProvider(const Target& target, std::stop_token stop) {
    using Status = config::Check::Status;
    const Provider& provider = target.provider;
    config::Check check{.name = "provider"};
    try {
      const std::vector<std::string> models = co_await modelsOf(provider, std::move(stop));
      const auto serves = [&](const std::string& model) {
        return model == target.model || model == target.model + ":latest";
      };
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
    : state_(new State{settings, paths, redactor,
                       Gateway(settings.keyProxy ? Gateway::Way::keyProxy : Gateway::Way::direct,
                               settings, paths, redactor, std::move(untrusted))}) {}

Models::~Models() = default;

ModelInfo Models::resolve(const std::optional<std::string>& name) const {
  const Target target = state_->target(name);
  return {.name = target.name(),
          .contextWindow = target.provider.contextWindow,
          .maxOutputTokens = target.provider.maxOutputTokens};
}

Task<Reply> Models::complete(const Request& request, const Observer& observer,
                             std::stop_token stop) {
  const Target target = state_->target(request.model);
  Json encoded = encodeRequest(target, request);
  co_await state_->gateway.fetchKey(target.provider, stop);
  // Not all of a request comes from the log, which is redacted already.
  state_->redactor.redact(encoded);
  const std::string body = std::exchange(encoded, {}).dump();

  Exchange exchange(state_->gateway, state_->redactor, target.provider);
  for (int retry = 1;; ++retry) {
    milliseconds wait{};
    try {
      co_return co_await exchange.complete(target, body, observer, stop);
    } catch (const PassingFailure& failure) {
      wait = planRetry(failure, retry, target.provider.settings.maxRetries, observer);
    }
    co_await async::sleep(wait, stop);
  }
}

Task<Models::Listing> Models::list(std::stop_token stop) {
  Listing listing;
  const std::vector<std::string> providers = co_await state_->gateway.providersInUse(stop);
  async::TaskGroup asking;
  for (const std::string& name : providers) asking.spawn(state_->addModelsOf(name, listing, stop));
  co_await asking.join();
  async::throwIfCancelled(stop);
  std::sort(listing.names.begin(), listing.names.end());
  listing.names.erase(std::unique(listing.names.begin(), listing.names.end()), listing.names.end());
  std::sort(listing.errors.begin(), listing.errors.end());
  co_return listing;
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
  const Provider& provider = target.provider;
  checks.push_back(
      {"model", Status::ok,
       fmt::format("{} by {}, a window of {} tokens, {}", target.name(), apiName(provider.api),
                   provider.contextWindow, origin ? "key from " + *origin : "no key")});
  warnOfSettings(provider, origin.has_value(), state_->settings.keyProxy, checks);
  config::Check reached = co_await state_->checkProvider(target, std::move(stop));
  checks.push_back(std::move(reached));
  co_return checks;
}

Task<> Models::shutdown() { return state_->gateway.close(); }

}  // namespace lockstep::model
