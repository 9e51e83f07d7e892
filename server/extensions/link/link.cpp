#include "server/extensions/link/link.hpp"

#include <fmt/core.h>

#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "server/extensions/foreign_text.hpp"

namespace lockstep::extensions {
namespace {

constexpr std::chrono::seconds floodWindow{10};
constexpr size_t floodMessages = 10'000;
constexpr size_t floodBytes = size_t{128} << 20;
constexpr size_t mostQuietSends = 64;
constexpr size_t bytesParsedOnTheLoop = size_t{256} << 10;

Json notificationOf(std::string_view method, Json params) {
  return {{"jsonrpc", "2.0"}, {"method", method}, {"params", std::move(params)}};
}

}  // namespace

Task<Json> Link::request(std::string method, Json params, std::stop_token stop) {
  async::throwIfCancelled(stop);
  const int64_t id = ++lastId_;
  async::Deferred<Json> awaited;
  awaited_[id] = &awaited;
  const ScopeExit forget([&] { awaited_.erase(id); });
  async::Deadline either(stop);
  const auto giveUp = [&] { either.stop(); };
  const std::stop_callback onEnding(endToken(), giveUp);

  Json message = notificationOf(method, std::move(params));
  message.set("id", id);
  Json response;
  try {
    async::throwIfCancelled(either.token());
    co_await send(message, either.token());
    response = co_await awaited.take(either.token());
  } catch (const Cancelled&) {
    if (ended() && !stop.stop_requested()) throw Failure(Fault::ioError, endReason_);
    // MCP forbids cancelling this one.
    if (method != "initialize") {
      post(manners_.cancelMethod, Json::object().set(manners_.cancelIdMember, id));
    }
    throw;
  }
  if (const Json& error = response["error"]; !error.isNull()) {
    throw protocol::RpcError(static_cast<int>(error["code"].integer(protocol::rpc::internalError)),
                             plainText(error["message"].text(), 4096));
  }
  co_return std::move(response.edit("result"));
}

Task<> Link::notify(std::string method, Json params, std::stop_token stop) {
  const Json message = notificationOf(method, std::move(params));
  co_await send(message, std::move(stop));
}

void Link::post(std::string_view method, Json params) {
  if (!ended()) spawn(sendQuietly(notificationOf(method, std::move(params))));
}

Task<> Link::sendQuietly(Json message) {
  const ScopeExit done([this] { --quietSends_; });
  if (++quietSends_ > mostQuietSends) end("sends requests faster than it takes the answers.");
  try {
    if (!ended()) co_await send(message, endToken());
  } catch (const std::exception&) {
    // The next request meets the same fault, and has someone to tell.
    co_return;
  }
}

void Link::end(const std::string& reason) {
  if (ended()) return;
  endReason_ = reason;
  ending_.request_stop();
  onEnd();
}

std::string Link::diagnostics() const {
  if (garbage_.empty()) return {};
  return fmt::format(" It printed something that is not JSON-RPC: {}", garbage_);
}

Task<> Link::close() {
  if (!ended()) co_await takeLeave();
  end("was shut down.");
  co_await tasks_.join();
  co_await release();
}

bool Link::awaits(const Json& id) const {
  const auto awaited = awaited_.find(id.integer());
  return awaited != awaited_.end() && !awaited->second->isSet();
}

void Link::countTraffic(size_t messages, size_t bytes) {
  const auto now = std::chrono::steady_clock::now();
  if (now - windowStart_ > floodWindow) {
    windowStart_ = now;
    windowMessages_ = windowBytes_ = 0;
  }
  windowMessages_ += messages;
  windowBytes_ += bytes;
  if (windowMessages_ > floodMessages || windowBytes_ > floodBytes) {
    end(fmt::format("was stopped for a flood of output: over {} messages or {} MiB in {} s.",
                    floodMessages, floodBytes >> 20, floodWindow.count()));
  }
}

Task<> Link::receive(std::string text) {
  std::optional<Json> message;
  if (text.size() <= bytesParsedOnTheLoop) {
    message = Json::tryParse(text);
  } else {
    message = co_await async::offload([&] { return Json::tryParse(text); });
  }
  bool understood = message.has_value();
  if (message && !message->items().empty()) {
    for (Json& one : message->editItems()) understood = dispatch(std::move(one)) && understood;
  } else if (message) {
    understood = dispatch(std::move(*message));
  }
  if (!understood) noteGarbage(text);
}

/// False if it is not JSON-RPC.
bool Link::dispatch(Json message) {
  if (ended()) return true;
  const bool isResponse =
      !message.contains("method") && (message.contains("result") || message.contains("error"));
  if (isResponse && awaits(message["id"])) {
    garbageCount_ = 0;
    garbage_.clear();
    async::Deferred<Json>* awaited = awaited_.at(message["id"].integer());
    awaited->set(std::move(message));
    return true;
  }
  countTraffic(1, 0);
  // A late answer to a request that was given up is no fault.
  if (isResponse) return true;
  if (!message["method"].isString()) return false;
  if (message["id"].isString() || message["id"].isNumber()) {
    spawn(answer(std::move(message)));
    return true;
  }
  try {
    owner_.onNotification(message["method"].text(), JsonReader(message["params"], "params"));
  } catch (const std::exception&) {
    // A notification has no answer to carry its fault.
    return true;
  }
  return true;
}

void Link::noteGarbage(std::string_view text) {
  if (garbage_.empty()) garbage_ = plainLine(text, 200);
  if (++garbageCount_ <= manners_.toleratedGarbage) return;
  end(fmt::format("was stopped for printing what is not JSON-RPC, such as: {}", garbage_));
}

Task<> Link::answer(Json request) {
  Json response{{"jsonrpc", "2.0"}, {"id", request["id"]}};
  const auto refuse = [&](int code, std::string_view message) {
    response.set("error", {{"code", code}, {"message", message}});
  };
  try {
    const JsonReader params(request["params"], "params");
    Json result = co_await owner_.onRequest(request["method"].text(), params);
    response.set("result", std::move(result));
  } catch (const protocol::RpcError& error) {
    refuse(error.code(), error.what());
  } catch (const Failure& failure) {
    const bool invalid = failure.fault() == Fault::invalidArguments;
    refuse(invalid ? protocol::rpc::invalidParams : protocol::rpc::requestFailed, failure.what());
  } catch (const std::exception& error) {
    refuse(protocol::rpc::internalError, error.what());
  }
  co_await sendQuietly(std::move(response));
}

}  // namespace lockstep::extensions
