#include "protocol/peer.hpp"

#include <fmt/core.h>

#include <vector>

#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"

namespace lockstep::protocol {
namespace {

constexpr size_t congestedBytes = size_t{1} << 20;
// Far above `congestedBytes`, so that a slow reader's cancellations still get through.
constexpr size_t stopReadingBytes = size_t{16} << 20;
constexpr size_t maxRunningRequests = 4096;
constexpr std::chrono::seconds finalFlushTime{2};

Json errorOf(int code, std::string_view message) { return {{"code", code}, {"message", message}}; }

Json errorOf(const Failure& failure) {
  int code = rpc::requestFailed;
  if (failure.fault() == Fault::invalidArguments) code = rpc::invalidParams;
  if (failure.fault() == Fault::cancelled) code = rpc::requestCancelled;
  Json error = errorOf(code, failure.what());
  error.set("data", {{"code", faultName(failure.fault())}});
  return error;
}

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

}  // namespace

Peer::Peer(Fd input, Fd output, Dialect dialect)
    : dialect_(std::move(dialect)), input_(std::move(input)), output_(std::move(output)) {
  onNotification(dialect_.cancelMethod, [this](const JsonReader& params) {
    const auto running = running_.find(params[dialect_.cancelIdMember].json().dump());
    if (running != running_.end()) running->second.request_stop();
  });
}

void Peer::onRequest(std::string method, RequestHandler handler) {
  requestHandlers_[std::move(method)] = std::move(handler);
}

void Peer::onNotification(std::string method, NotificationHandler handler) {
  notificationHandlers_[std::move(method)] = std::move(handler);
}

Task<> Peer::serve() {
  const ScopeExit closeAtEnd([this] { close(); });
  FrameDecoder decoder(dialect_.framing, dialect_.frameLimit);
  std::vector<char> buffer(size_t{64} << 10);
  const std::stop_token stop = closing_.get_token();
  try {
    while (true) {
      const size_t count = co_await input_.readSome(buffer, stop);
      if (count == 0) co_return;
      decoder.feed({buffer.data(), count});
      while (!closed()) {
        const std::optional<Frame> frame = decoder.next();
        if (!frame) break;
        receive(*frame);
        while (queued_.size() + beingWritten_ > stopReadingBytes) co_await written_.wait(stop);
      }
    }
  } catch (const Failure&) {
    // Closed from this side, or the input broke: either way it has ended.
    co_return;
  }
}

void Peer::close() {
  closing_.request_stop();
  for (auto& [id, request] : running_) request.request_stop();
  for (const auto& [id, response] : awaited_) response->set(nullptr);
}

Task<> Peer::finish() {
  close();
  co_await handlers_.join();
  async::Timer giveUp;
  giveUp.start(finalFlushTime, [this] { outputLost_.request_stop(); });
  co_await writer_.join();
  outputLost_.request_stop();
}

void Peer::receive(const Frame& frame) {
  if (!frame.dropped.empty() && onUnreadable) onUnreadable(frame.dropped);
  if (frame.problem) {
    refuseFrame(rpc::parseError, *frame.problem);
    return;
  }
  Json message;
  try {
    message = Json::parse(frame.body);
  } catch (const Failure& failure) {
    if (onUnreadable) onUnreadable(frame.body);
    refuseFrame(rpc::parseError, fmt::format("The message is not valid JSON: {}.", failure.what()));
    return;
  }
  dispatch(std::move(message));
}

void Peer::dispatch(Json message) {
  if (!message.contains("method") && (message.contains("result") || message.contains("error"))) {
    // A late answer to a request that was given up is no fault.
    const auto awaited = awaited_.find(message["id"].integer());
    if (awaited != awaited_.end()) awaited->second->set(std::move(message));
  } else if (const std::optional<std::string> fault = faultOfCall(message)) {
    refuseFrame(rpc::invalidRequest, *fault, isValidId(message["id"]) ? message["id"] : Json());
  } else if (message.contains("id")) {
    handlers_.spawn(handleRequest(std::move(message)));
  } else {
    handleNotification(message["method"].text(), message["params"]);
  }
}

void Peer::handleNotification(const std::string& method, const Json& params) {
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
      throw RpcError(rpc::methodNotFound, fmt::format("Unknown method {}.", firstLine(method, 80)));
    }
    if (running_.size() > maxRunningRequests && !urgentMethods.contains(method)) {
      throw RpcError(rpc::requestFailed,
                     fmt::format("{} requests are running. Wait for some.", maxRunningRequests));
    }
    const JsonReader params(message["params"], "params");
    const Json result = co_await handler->second(params, running->second.get_token());
    respond(id, "result", result);
  } catch (const RpcError& error) {
    respond(id, "error", errorOf(error.code(), error.what()));
  } catch (const Failure& failure) {
    respond(id, "error", errorOf(failure));
  } catch (const std::exception& error) {
    respond(id, "error", errorOf(rpc::internalError, error.what()));
  }
}

void Peer::refuseFrame(int code, const std::string& message, const Json& id) {
  respond(id, "error", errorOf(code, message));
  if (onProblem) onProblem({}, message);
}

void Peer::respond(const Json& id, std::string_view member, const Json& value) {
  std::string body = fmt::format(R"({{"jsonrpc":"2.0","id":{},"{}":)", id.dump(), member);
  value.dumpTo(body);
  send(body += '}');
}

void Peer::notify(std::string_view method, const Json& params) {
  notifyRaw(method, params.isNull() ? "{}" : params.dump());
}

void Peer::notifyRaw(std::string_view method, std::string_view params) {
  send(fmt::format(R"({{"jsonrpc":"2.0","method":"{}","params":{}}})", method, params));
}

Task<Json> Peer::request(std::string method, Json params, std::stop_token stop) {
  async::throwIfCancelled(stop);
  const int64_t id = ++lastId_;
  async::Deferred<Json> awaited;
  awaited_[id] = &awaited;
  const ScopeExit forget([&] { awaited_.erase(id); });
  if (closed()) {
    awaited.set(nullptr);
  } else {
    Json call{{"jsonrpc", "2.0"}, {"id", id}, {"method", method}};
    if (!params.isNull()) call.set("params", std::move(params));
    send(call.dump());
  }
  Json response;
  try {
    response = co_await awaited.take(stop);
  } catch (const Cancelled&) {
    notify(dialect_.cancelMethod, Json::object().set(dialect_.cancelIdMember, id));
    throw;
  }
  if (response.isNull()) {
    throw Failure(Fault::ioError,
                  fmt::format("The connection ended before {} was answered.", method));
  }
  if (const Json& error = response["error"]; !error.isNull()) {
    throw RpcError(static_cast<int>(error["code"].integer(rpc::internalError)),
                   error["message"].text());
  }
  co_return std::move(response.edit("result"));
}

bool Peer::congested() const { return queued_.size() + beingWritten_ > congestedBytes; }

Task<> Peer::drained(std::stop_token stop) {
  while (congested()) co_await written_.wait(stop);
}

void Peer::send(std::string_view body) {
  if (outputLost_.stop_requested()) return;
  appendFrame(queued_, dialect_.framing, body);
  if (writer_.empty()) writer_.spawn(flush());
}

Task<> Peer::flush() {
  // Lets the rest of a burst join this write.
  co_await async::yield();
  while (!queued_.empty()) {
    const std::string bytes = std::exchange(queued_, {});
    beingWritten_ = bytes.size();
    try {
      co_await output_.writeAll(bytes, outputLost_.get_token());
    } catch (const Failure&) {
      outputLost_.request_stop();
      queued_.clear();
      close();
    }
    beingWritten_ = 0;
    written_.notify();
  }
}

}  // namespace lockstep::protocol
