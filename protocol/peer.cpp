#include "protocol/peer.hpp"

#include <fmt/format.h>

#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "protocol/stream_transport.hpp"

namespace lockstep::protocol {
namespace {

constexpr size_t maxRunningRequests = 4096;

bool isValidId(const Json& id) { return id.isString() || id.isNumber(); }

/// Why the message is not a request or a notification, if it is not.
std::optional<std::string> faultOfCall(const Json& message) {
  if (message.isArray()) return "Batches are not supported. Send each message on its own.";
  if (!message.isObject()) return "A message must be a JSON object.";
  if (message["jsonrpc"].text() != "2.0") return R"(A message must have "jsonrpc": "2.0".)";
  if (!message["method"].isString()) return "A message must have a `method`, which is a string.";
  if (message.contains("id") && !isValidId(message["id"])) {
    return "A request's `id` must be a number or a string.";
  }
  return std::nullopt;
}

Json callOf(std::string_view method, Json params, std::optional<int64_t> id = {}) {
  Json call{{"jsonrpc", "2.0"}};
  call.setIfPresent("id", id).set("method", method);
  if (!params.isNull()) call.set("params", std::move(params));
  return call;
}

}  // namespace

Peer::Peer(Fd input, Fd output, Dialect dialect)
    : ownTransport_(std::make_unique<StreamTransport>(std::move(input), std::move(output),
                                                      dialect.framing, dialect.frameLimit)),
      transport_(*ownTransport_),
      dialect_(std::move(dialect)) {}

Peer::Peer(Transport& transport, Dialect dialect)
    : transport_(transport), dialect_(std::move(dialect)) {}

void Peer::onRequest(std::string method, RequestHandler handler) {
  requestHandlers_[std::move(method)] = std::move(handler);
}

void Peer::onNotification(std::string method, NotificationHandler handler) {
  notificationHandlers_[std::move(method)] = std::move(handler);
}

Task<> Peer::serve() {
  const ScopeExit closeAtEnd([this] { close(); });
  co_await transport_.serve(*this, closeToken());
}

void Peer::close(std::string reason) {
  if (!closed()) closeReason_ = std::move(reason);
  closing_.request_stop();
  for (auto& [id, request] : running_) request.request_stop();
  for (const auto& [id, response] : awaited_) response->set(nullptr);
}

Task<> Peer::finish() {
  close();
  co_await handlers_.join();
  co_await transport_.finish();
}

Task<> Peer::receive(Frame frame) {
  if (!frame.dropped.empty() && onUnreadable) onUnreadable(frame.dropped);
  if (frame.problem) {
    refuseFrame(rpc::parseError, *frame.problem);
    co_return;
  }
  Json message;
  try {
    if (frame.body.size() < largeFrameBytes) {
      message = Json::parse(frame.body);
    } else {
      message = co_await async::offload([&] { return Json::parse(frame.body); });
    }
  } catch (const Failure& failure) {
    if (onUnreadable) onUnreadable(frame.body);
    refuseFrame(rpc::parseError, fmt::format("The message is not valid JSON: {}.", failure.what()));
    co_return;
  }
  bool valid = true;
  if (dialect_.lenient && !message.items().empty()) {
    for (Json& one : message.editItems()) valid = dispatch(std::move(one)) && valid;
  } else {
    valid = dispatch(std::move(message));
  }
  if (!valid && dialect_.lenient && onUnreadable) onUnreadable(frame.body);
}

bool Peer::awaits(const Json& id) const {
  const auto awaited = awaited_.find(id.integer());
  return awaited != awaited_.end() && !awaited->second->isSet();
}

/// Returns false if the message is not JSON-RPC.
bool Peer::dispatch(Json message) {
  if (closed()) return true;
  const bool isResponse =
      !message.contains("method") && (message.contains("result") || message.contains("error"));
  const bool awaited = isResponse && awaits(message["id"]);
  if (onMessage) onMessage(awaited);
  if (isResponse) {
    // A late answer to a request that was given up is not an error.
    const int64_t id = message["id"].integer();
    if (awaited) awaited_.at(id)->set(std::move(message));
    return true;
  }
  if (const std::optional<std::string> fault = faultOfCall(message);
      fault && !(dialect_.lenient && message["method"].isString())) {
    refuseFrame(rpc::invalidRequest, *fault, isValidId(message["id"]) ? message["id"] : Json());
    return false;
  }
  if (isValidId(message["id"])) {
    handlers_.spawn(handleRequest(std::move(message)));
  } else {
    handleNotification(message["method"].text(), message["params"]);
  }
  return true;
}

void Peer::handleNotification(const std::string& method, const Json& params) {
  if (method == dialect_.cancelMethod) {
    const auto running = running_.find(params[dialect_.cancelIdMember].dump());
    if (running != running_.end()) running->second.request_stop();
    return;
  }
  const auto handler = notificationHandlers_.find(method);
  if (handler == notificationHandlers_.end()) return;
  try {
    if (admit) admit(method);
    handler->second(JsonReader(params, "params"));
  } catch (const RpcError&) {
    return;
  } catch (const std::exception& error) {
    if (onProblem) onProblem(method, error.what());
  }
}

Task<> Peer::handleRequest(Json message) {
  const Json& id = message["id"];
  const std::string& method = message["method"].text();
  const auto running = running_.emplace(id.dump(), std::stop_source());
  const ScopeExit forget([&] { running_.erase(running); });
  try {
    if (admit) admit(method);
    const auto handler = requestHandlers_.find(method);
    if (handler == requestHandlers_.end()) {
      const std::string& advice = dialect_.unknownMethodAdvice;
      throw RpcError(rpc::methodNotFound,
                     fmt::format("Unknown method {}.{}{}", firstLine(method, 80),
                                 advice.empty() ? "" : " ", advice));
    }
    if (running_.size() > maxRunningRequests && !urgentMethods.contains(method)) {
      throw RpcError(rpc::requestFailed,
                     fmt::format("{} requests are running. Wait for some.", maxRunningRequests));
    }
    const JsonReader params(message["params"], "params");
    Json result = co_await handler->second(params, running->second.get_token());
    respond(id, "result", std::move(result));
  } catch (const RpcError& error) {
    respond(id, "error", errorOf(error.code(), error.what()));
  } catch (const Failure& failure) {
    respond(id, "error", errorOf(failure));
  } catch (const std::exception& error) {
    respond(id, "error", errorOf(rpc::internalError, error.what()));
  }
}

void Peer::refuseFrame(int code, const std::string& message, const Json& id) {
  if (!dialect_.lenient) respond(id, "error", errorOf(code, message));
  if (onProblem) onProblem({}, message);
}

void Peer::respond(const Json& id, std::string_view member, Json value) {
  transport_.post(Json{{"jsonrpc", "2.0"}, {"id", id}, {member, std::move(value)}});
}

void Peer::notify(std::string_view method, Json params) {
  transport_.post(callOf(method, params.isNull() ? Json::object() : std::move(params)));
}

void Peer::notifyRaw(std::string_view method, std::string_view params) {
  transport_.post(
      Serialised{fmt::format(R"({{"jsonrpc":"2.0","method":"{}","params":{}}})", method, params)});
}

Task<> Peer::deliver(std::string method, Json params, std::stop_token stop) {
  co_await sendUnlessClosed(callOf(method, std::move(params)), std::move(stop));
  if (closed()) throwClosed(method);
}

Task<> Peer::sendUnlessClosed(Json message, std::stop_token stop) {
  if (closed()) co_return;
  async::Deadline stoppedOrClosed(stop);
  const auto giveUp = [&] { stoppedOrClosed.stop(); };
  const std::stop_callback onClose(closeToken(), giveUp);
  try {
    co_await transport_.send(std::move(message), stoppedOrClosed.token());
  } catch (const Cancelled&) {
    if (stop.stop_requested() || !closed()) throw;
  }
}

void Peer::throwClosed(const std::string& method) const {
  if (!closeReason_.empty()) throw Failure(Fault::ioError, closeReason_);
  throw Failure(Fault::ioError,
                fmt::format("The connection ended before {} was answered.", method));
}

Task<Json> Peer::request(std::string method, Json params, std::stop_token stop) {
  async::throwIfCancelled(stop);
  const int64_t id = ++lastId_;
  async::Deferred<Json> awaited;
  awaited_[id] = &awaited;
  const ScopeExit forget([&] { awaited_.erase(id); });
  if (closed()) throwClosed(method);
  Json response;
  try {
    co_await sendUnlessClosed(callOf(method, std::move(params), id), stop);
    response = co_await awaited.take(stop);
  } catch (const Cancelled&) {
    // MCP forbids cancelling the handshake.
    if (method != "initialize")
      notify(dialect_.cancelMethod, Json::object().set(dialect_.cancelIdMember, id));
    throw;
  }
  if (response.isNull()) throwClosed(method);
  if (const Json& error = response["error"]; !error.isNull()) {
    throw RpcError(static_cast<int>(error["code"].integer(rpc::internalError)),
                   error["message"].text());
  }
  co_return std::move(response.edit("result"));
}

}  // namespace lockstep::protocol
