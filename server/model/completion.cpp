#include "server/model/completion.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/digest.hpp"
#include "server/model/exchange.hpp"
#include "server/model/request_cache.hpp"
#include "server/model/written_call.hpp"

namespace lockstep::model {
namespace {

using std::chrono::milliseconds;

/// A provider that asks for more has a quota to refill, and the user should choose what to do.
constexpr std::chrono::minutes longestWait(10);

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
milliseconds planRetry(const RetryableFailure& failure, int retry, int most,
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

/// Leaves images out, since their bytes say little about their tokens.
size_t textBytes(const Json& value) {
  size_t bytes = value.text().starts_with("data:") ? 0 : value.text().size();
  for (const Json& item : value.items()) bytes += textBytes(item);
  for (const auto& [key, member] : value.members()) bytes += key == "data" ? 0 : textBytes(member);
  return bytes;
}

/// Wordings for an overflow are endless, so a large request that is refused for no reason that is
/// recognised counts as one. A window that is only assumed may be far too large.
bool mayBeOverflow(const ProviderError& error, const Target& target, const std::string& body) {
  if (error.isOutOfCredit() ||
      error.mentions({"billing", "api key", "permission", "policy", "filter", "schema", "tool",
                      "image", "signature", "parameter", "not supported", "unsupported"})) {
    return false;
  }
  const int64_t large = target.facts.contextWindow
                            ? target.contextWindow() / 2
                            : std::min<int64_t>(target.contextWindow() / 2, 30'000);
  return static_cast<int64_t>(textBytes(Json::tryParse(body).value_or(Json())) / 4) >= large;
}

/// Some servers leave a chat template's markup on a tool's name: "functions.search<|channel|>json".
void mendToolName(std::string& name, std::span<const ToolDefinition> tools) {
  constexpr std::string_view scope = "functions.";
  std::string bare = name.substr(0, name.find("<|"));
  if (bare.starts_with(scope)) bare.erase(0, scope.size());
  if (std::ranges::count(tools, bare, &ToolDefinition::name) > 0) name = std::move(bare);
}

void finishReply(Reply& reply, const Target& target, const Request& request) {
  for (ToolCall& call : reply.message.toolCalls) mendToolName(call.name, request.tools);
  if (!reply.flaw && reply.stopReason == StopReason::finished &&
      endsWithWrittenCall(reply.message.text, request.tools)) {
    reply.flaw = "wrote a tool call as text, so nothing ran";
  }
  if (!reply.usage) return;
  // Only OpenRouter is known to give its charge in dollars.
  std::optional<double>& cost = reply.usage->cost;
  if (!cost || target.provider.dialect != Dialect::openrouter || target.configured.price)
    cost = costOf(*reply.usage, target.facts);
}

}  // namespace

Task<Reply> complete(Gateway& gateway, const secrets::Redactor& redactor, const Target& target,
                     const Request& request, Concessions& concessions, const Observer& observer,
                     std::stop_token stop) {
  constexpr int mostRemedies = 8;
  RequestCache ownCache;
  RequestCache& cache = request.cache != nullptr ? *request.cache : ownCache;
  const auto encode = [&](const Concessions& leftOut) {
    // Not all of a request comes from the log, which is redacted already. A value that was
    // learned later must not change what the provider has seen.
    return cache.encode(target, request, leftOut, redactor.keysOnly());
  };
  co_await gateway.fetchKey(target.provider, stop);
  Concessions made = concessions;
  std::string body = encode(made);
  int remedies = 0;
  const auto concede = [&](const Rejection& rejection) {
    for (Remedy& remedy : remediesFor(rejection.error(), made, request.tools)) {
      std::string other = encode(remedy.concessions);
      if (other == body || ++remedies > mostRemedies) continue;
      if (observer.onRetry) observer.onRetry(rejection.what() + (" " + remedy.description));
      body = std::move(other);
      made = std::move(remedy.concessions);
      return true;
    }
    return false;
  };

  Exchange exchange(gateway, redactor, target.provider);
  for (int retries = 0;;) {
    milliseconds wait{};
    try {
      Reply reply = co_await exchange.complete(target, body, observer, stop);
      if (std::exchange(made.signatures, false))
        reply.message.providerData.set(dropsEarlierSignatures, true);
      concessions = std::move(made);
      finishReply(reply, target, request);
      co_return reply;
    } catch (const RetryableFailure& failure) {
      wait = planRetry(failure, ++retries, target.provider.settings.maxRetries, observer);
    } catch (const Rejection& rejection) {
      if (concede(rejection)) continue;
      if (mayBeOverflow(rejection.error(), target, body)) throw ContextOverflow(rejection.what());
      throw;
    }
    co_await async::sleep(wait, stop);
  }
}

}  // namespace lockstep::model
