#pragma once

#include <functional>
#include <stop_token>
#include <string_view>

#include "base/failure.hpp"
#include "protocol/frame_writer.hpp"
#include "server/front/lsp/window.hpp"
#include "server/front/standard_streams.hpp"

namespace lockstep::via {

Json callMessage(std::string_view method, Json params);
Json resultMessage(const Json& id, Json result);
Json errorMessage(const Json& id, int code, std::string_view message);
Json errorMessage(const Json& id, const Failure& failure);
/// Large frames are parsed on another thread. Throws `invalidArguments`.
Task<Json> parseFrame(const protocol::Frame& frame);

/// Whole messages to and from the editor. A `Peer` would not do: its answers and notifications may
/// overtake each other on their way through, and the protocol's order must be kept.
class EditorEnd {
 public:
  explicit EditorEnd(front::ProtocolStreams streams);

  std::function<void(Json message)> onMessage;
  /// Given what could not be parsed, which has been answered with an error.
  std::function<void(std::string_view text)> onUnreadable;

  /// Until the input ends, the output breaks or `close` is called. It never waits for the far side.
  Task<> serve();
  void close() { closing_.request_stop(); }
  std::stop_token closeToken() const { return closing_.get_token(); }

  void send(Json message) { writer_.write(std::move(message)); }
  void notify(std::string_view method, Json params) {
    send(callMessage(method, std::move(params)));
  }
  void show(lsp::MessageType type, std::string_view message) {
    notify("window/showMessage", lsp::messageParams(type, message));
  }
  /// Waits while the editor has much left to read.
  Task<> drained(std::stop_token stop);
  Task<> finish();

 private:
  Task<> receive(protocol::Frame frame);

  async::Stream input_;
  async::Stream output_;
  protocol::FrameWriter writer_;
  std::stop_source closing_;
};

}  // namespace lockstep::via
