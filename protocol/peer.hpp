#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "base/async/sync.hpp"
#include "base/fd.hpp"
#include "protocol/framing.hpp"
#include "protocol/json_reader.hpp"
#include "protocol/rpc_error.hpp"
#include "protocol/transport.hpp"

namespace lockstep::protocol {

/// How one of the protocols built on JSON-RPC frames, cancels and treats bad messages.
struct Dialect {
  Framing framing = Framing::headers;
  std::string cancelMethod = "$/cancelRequest";
  std::string cancelIdMember = "id";
  size_t frameLimit = maxFrameBytes;
  /// Accepts batches and messages without `jsonrpc`, and sends no error for what it cannot read.
  bool lenient = false;
  /// A sentence for the end of the error about an unknown method.
  std::string unknownMethodAdvice;
};

/// One end of a JSON-RPC 2.0 connection, to an editor, an MCP server or an extension. Handlers
/// start in the order that their messages came, and each request gets exactly one answer. Await
/// `serve` and then `finish` before destroying it.
class Peer {
 public:
  /// The parameters stay valid until the task ends. A `Failure` becomes the error response, with
  /// its fault in `data.code`.
  using RequestHandler = std::function<Task<Json>(const JsonReader& params, std::stop_token stop)>;
  using NotificationHandler = std::function<void(const JsonReader& params)>;

  /// Over a `StreamTransport` of its own.
  Peer(Fd input, Fd output, Dialect dialect = {});
  /// The transport does its own framing, and must outlive the peer.
  Peer(Transport& transport, Dialect dialect);

  void onRequest(std::string method, RequestHandler handler);
  void onNotification(std::string method, NotificationHandler handler);
  /// Sees each incoming method first. Throwing `RpcError` refuses a request or drops a
  /// notification.
  std::function<void(const std::string& method)> admit;
  /// Told of what has no request to answer to: a bad frame (`method` is empty), or a notification
  /// whose handler threw.
  std::function<void(const std::string& method, const std::string& message)> onProblem;
  /// Also given the text of a frame that is not JSON (if lenient, not JSON-RPC), and the two ends
  /// of one that was dropped.
  std::function<void(std::string_view body)> onUnreadable;
  /// Told of each message, and whether it answers a request that is still awaited.
  std::function<void(bool awaited)> onMessage;

  /// Requests that end others, and so are taken however many are running.
  std::set<std::string, std::less<>> urgentMethods;

  /// Handles input until it ends, the output breaks, or `close` is called.
  Task<> serve();
  /// Stops reading, cancels the running handlers and fails the requests that await an answer. If
  /// there is a `reason`, it is their message.
  void close(std::string reason = {});
  bool closed() const { return closing_.stop_requested(); }
  std::stop_token closeToken() const { return closing_.get_token(); }
  /// Waits for the handlers, and then for the transport.
  Task<> finish();

  void notify(std::string_view method, Json params);
  /// Like `notify`, but waits until the transport has taken it, and throws if it could not.
  Task<> deliver(std::string method, Json params, std::stop_token stop);
  /// For parameters that are JSON text already.
  void notifyRaw(std::string_view method, std::string_view params);
  /// Throws `RpcError` for an error response and `ioError` if the connection ends first. If
  /// stopped, it tells the other side and throws `Cancelled`.
  Task<Json> request(std::string method, Json params, std::stop_token stop = {});

  /// Whether so much is queued that producers should wait for `drained`.
  bool congested() const { return transport_.congested(); }
  Task<> drained(std::stop_token stop = {}) { return transport_.drained(std::move(stop)); }

  /// For the transport: handles one frame. Await it before the next, to keep their order.
  Task<> receive(Frame frame);
  /// For the transport: whether the request of that id has yet to be answered.
  bool awaits(const Json& id) const;

 private:
  bool dispatch(Json message);
  void handleNotification(const std::string& method, const Json& params);
  Task<> handleRequest(Json message);
  void refuseFrame(int code, const std::string& message, const Json& id = {});
  void respond(const Json& id, std::string_view member, Json value);
  Task<> sendUnlessClosed(Json message, std::stop_token stop);
  [[noreturn]] void throwClosed(const std::string& method) const;

  std::unique_ptr<Transport> ownTransport_;
  Transport& transport_;
  Dialect dialect_;
  std::map<std::string, RequestHandler, std::less<>> requestHandlers_;
  std::map<std::string, NotificationHandler, std::less<>> notificationHandlers_;

  /// By the JSON text of their ids.
  std::multimap<std::string, std::stop_source> running_;
  std::map<int64_t, async::Deferred<Json>*> awaited_;
  int64_t lastId_ = 0;

  async::TaskGroup handlers_;
  std::stop_source closing_;
  std::string closeReason_;
};

}  // namespace lockstep::protocol
