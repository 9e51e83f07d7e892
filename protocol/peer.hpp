#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "base/async/stream.hpp"
#include "base/async/sync.hpp"
#include "protocol/framing.hpp"
#include "protocol/json_reader.hpp"
#include "protocol/rpc_error.hpp"

namespace lockstep::protocol {

/// How one of the protocols built on JSON-RPC frames and cancels.
struct Dialect {
  Framing framing = Framing::headers;
  std::string cancelMethod = "$/cancelRequest";
  std::string cancelIdMember = "id";
  size_t frameLimit = maxFrameBytes;
};

/// One end of a JSON-RPC 2.0 connection. Handlers start in the order that their messages came, and
/// each request gets exactly one answer. Await `serve` and then `finish` before destroying it.
class Peer {
 public:
  /// The parameters stay valid until the task ends. A `Failure` becomes the error response, with
  /// its fault in `data.code`.
  using RequestHandler = std::function<Task<Json>(const JsonReader& params, std::stop_token stop)>;
  using NotificationHandler = std::function<void(const JsonReader& params)>;

  Peer(Fd input, Fd output, Dialect dialect = {});

  void onRequest(std::string method, RequestHandler handler);
  void onNotification(std::string method, NotificationHandler handler);
  /// Sees each incoming method first. Throwing `RpcError` refuses a request or drops a
  /// notification.
  std::function<void(const std::string& method)> admit;
  /// Told of what has no request to answer to: a bad frame (`method` is empty), or a notification
  /// whose handler threw.
  std::function<void(const std::string& method, const std::string& message)> onProblem;
  /// Also given the text of a frame that is not JSON, and the two ends of one that was dropped.
  std::function<void(std::string_view body)> onUnreadable;

  /// Requests that end others, and so are taken however many are running.
  std::set<std::string, std::less<>> urgentMethods;

  /// Handles input until it ends, the output breaks, or `close` is called.
  Task<> serve();
  /// Stops reading, cancels the running handlers and fails the requests that await an answer.
  void close();
  bool closed() const { return closing_.stop_requested(); }
  /// Waits for the handlers, and for a moment for the other side to take what is queued.
  Task<> finish();

  void notify(std::string_view method, const Json& params);
  /// For parameters that are JSON text already.
  void notifyRaw(std::string_view method, std::string_view params);
  /// Throws `RpcError` for an error response and `ioError` if the connection ends first. If
  /// stopped, it tells the other side and throws `Cancelled`.
  Task<Json> request(std::string method, Json params, std::stop_token stop = {});

  /// Whether so much is queued that producers should wait for `drained`.
  bool congested() const;
  Task<> drained(std::stop_token stop = {});

 private:
  void receive(const Frame& frame);
  void dispatch(Json message);
  void handleNotification(const std::string& method, const Json& params);
  Task<> handleRequest(Json message);
  void refuseFrame(int code, const std::string& message, const Json& id = {});
  void respond(const Json& id, std::string_view member, const Json& value);
  void send(std::string_view body);
  Task<> flush();

  Dialect dialect_;
  async::Stream input_;
  async::Stream output_;
  std::map<std::string, RequestHandler, std::less<>> requestHandlers_;
  std::map<std::string, NotificationHandler, std::less<>> notificationHandlers_;

  /// By the JSON text of their ids.
  std::multimap<std::string, std::stop_source> running_;
  std::map<int64_t, async::Deferred<Json>*> awaited_;
  int64_t lastId_ = 0;

  std::string queued_;
  size_t beingWritten_ = 0;
  async::Condition written_;
  async::TaskGroup handlers_;
  async::TaskGroup writer_;
  std::stop_source closing_;
  std::stop_source outputLost_;
};

}  // namespace lockstep::protocol
