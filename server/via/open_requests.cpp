#include "server/via/open_requests.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "server/via/editor_end.hpp"

namespace lockstep::via {
namespace {

/// A request that kills the server must not do so for ever.
constexpr int mostSends = 3;

/// Those that only read, or that come to the same if they are done twice.
constexpr std::array<std::string_view, 21> repeatableMethods = {
    "session/list",    "session/load",      "session/attach",   "session/diff",
    "session/prompts", "session/evidence",  "session/cancel",   "session/close",
    "blob/read",       "session/configure", "tool/list",        "document/digest",
    "sandbox/status",  "model/list",        "context/complete", "prompt/list",
    "marks/list",      "target/list",       "draft/diff",       "textDocument/codeAction",
    "session/prompt"};

bool mayRepeat(const OpenRequests::Request& request) {
  if (request.timesSent >= mostSends) return false;
  // At worst, an empty session is left behind.
  if (request.method == "session/new")
    return request.params["draft"] != true && request.params["target"].isNull();
  return std::ranges::count(repeatableMethods, request.method) > 0;
}

Failure interruptionOf(const OpenRequests::Request& request) {
  return {Fault::interrupted,
          fmt::format("The connection was lost before {} was answered. The session's events will "
                      "show whether it was done; if not, send it again.",
                      request.method)};
}

template <typename Requests>
std::vector<int64_t> numbersOf(const Requests& requests) {
  std::vector<int64_t> numbers;
  numbers.reserve(requests.size());
  for (const auto& entry : requests) numbers.push_back(entry.first);
  return numbers;
}

}  // namespace

void OpenRequests::add(int64_t number, Json id, std::string method, Json params) {
  const bool endsOthers = method.ends_with("/respond") || method == "session/cancel" ||
                          method == "session/close" || method == "shutdown";
  if (open_.size() >= (endsOthers ? 2 * most : most))
    throw Failure(Fault::tooLarge, fmt::format("{} requests are running. Wait for some.", most));
  open_[number] = {.id = std::move(id),
                   .method = std::move(method),
                   .params = std::move(params),
                   .waitingSince = std::chrono::steady_clock::now()};
  if (ready_) {
    dispatch(number);
  } else if (!overdue_.pending()) {
    failOverdue();
  }
}

void OpenRequests::dispatch(int64_t number) {
  Request& request = open_.at(number);
  request.sent = true;
  ++request.timesSent;
  try {
    send(number, request);
  } catch (const Failure& failure) {
    fail(number, failure);
  }
}

void OpenRequests::fail(int64_t number, const Failure& failure) {
  reply_(errorMessage(open_.extract(number).mapped().id, failure));
}

std::optional<OpenRequests::Request> OpenRequests::take(int64_t number) {
  const auto found = open_.find(number);
  if (found == open_.end() || !found->second.sent) return std::nullopt;
  return std::move(open_.extract(found).mapped());
}

std::optional<int64_t> OpenRequests::cancel(const Json& id) {
  const auto found =
      std::ranges::find_if(open_, [&](const auto& one) { return one.second.id == id; });
  if (found == open_.end()) return std::nullopt;
  if (found->second.sent) {
    found->second.timesSent = mostSends;
    return found->first;
  }
  fail(found->first, Cancelled());
  return std::nullopt;
}

void OpenRequests::noteEvent(const Json& params) {
  const Json& event = params["event"];
  if (event["type"] != "user.message") return;
  const auto isItsPrompt = [&](const Request& one) {
    return one.method == "session/prompt" && one.timesSent > 0 && !one.turnId &&
           one.params["sessionId"] == params["sessionId"];
  };
  for (auto& [number, request] : open_) {
    if (!isItsPrompt(request) || request.params["text"] != event["data"]["text"]) continue;
    request.turnId = event["turnId"].text();
    return;
  }
  // A prompt that is long or holds a secret is logged in another form.
  for (auto& [number, request] : open_)
    request.mayHaveActed = request.mayHaveActed || isItsPrompt(request);
}

void OpenRequests::connectionLost() {
  ready_ = false;
  for (const int64_t number : numbersOf(open_)) {
    Request& request = open_.at(number);
    if (!std::exchange(request.sent, false)) continue;
    request.waitingSince = std::chrono::steady_clock::now();
    if (request.method == "shutdown") {
      reply_(resultMessage(open_.extract(number).mapped().id, nullptr));
    } else if (!mayRepeat(request)) {
      fail(number, interruptionOf(request));
    }
  }
  failOverdue();
}

void OpenRequests::connectionReady() {
  ready_ = true;
  overdue_.cancel();
  for (const int64_t number : numbersOf(open_)) {
    const Request& request = open_.at(number);
    if (request.turnId) {
      reply_(resultMessage(request.id, Json::object().set("turnId", request.turnId)));
      open_.erase(number);
    } else if (request.mayHaveActed) {
      fail(number, interruptionOf(request));
    } else {
      dispatch(number);
    }
  }
}

void OpenRequests::failOverdue() {
  const auto now = std::chrono::steady_clock::now();
  auto next = now + patience_;
  for (const int64_t number : numbersOf(open_)) {
    const Request& request = open_.at(number);
    if (request.waitingSince + patience_ > now) {
      next = std::min(next, request.waitingSince + patience_);
    } else if (request.timesSent > 0) {
      fail(number, interruptionOf(request));
    } else {
      fail(number,
           Failure(Fault::ioError, fmt::format("There is no connection, so {} was not sent. {}",
                                               request.method, trouble)));
    }
  }
  if (!open_.empty()) overdue_.start(next - now, [this] { failOverdue(); });
}

void OpenRequests::failAll(const Failure& failure) {
  for (const int64_t number : numbersOf(open_)) fail(number, failure);
}

}  // namespace lockstep::via
