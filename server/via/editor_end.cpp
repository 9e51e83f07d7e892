#include "server/via/editor_end.hpp"

#include <fmt/format.h>

#include <vector>

#include "protocol/rpc_error.hpp"

namespace lockstep::via {

Json callMessage(std::string_view method, Json params) {
  return {{"jsonrpc", "2.0"}, {"method", method}, {"params", std::move(params)}};
}

Json resultMessage(const Json& id, Json result) {
  return {{"jsonrpc", "2.0"}, {"id", id}, {"result", std::move(result)}};
}

Json errorMessage(const Json& id, int code, std::string_view message) {
  return {{"jsonrpc", "2.0"}, {"id", id}, {"error", protocol::errorOf(code, message)}};
}

Json errorMessage(const Json& id, const Failure& failure) {
  return {{"jsonrpc", "2.0"}, {"id", id}, {"error", protocol::errorOf(failure)}};
}

Task<Json> parseFrame(const protocol::Frame& frame) {
  return async::offloadIf(frame.body.size() >= protocol::largeFrameBytes,
                          [&frame] { return Json::parse(frame.body); });
}

EditorEnd::EditorEnd(front::ProtocolStreams streams)
    : input_(std::move(streams.input)),
      output_(std::move(streams.output)),
      writer_(output_, protocol::Framing::headers) {
  writer_.onBroken = [this] { close(); };
}

Task<> EditorEnd::serve() {
  constexpr size_t mostUnreadBytes = size_t{16} << 20;
  protocol::FrameDecoder decoder(protocol::Framing::headers);
  std::vector<char> buffer(size_t{64} << 10);
  try {
    while (const size_t count = co_await input_.readSome(buffer, closeToken())) {
      decoder.feed({buffer.data(), count});
      while (std::optional<protocol::Frame> frame = decoder.next()) {
        async::throwIfCancelled(closeToken());
        co_await receive(std::move(*frame));
        co_await writer_.drainTo(mostUnreadBytes, closeToken());
      }
    }
  } catch (const Failure&) {
    close();  // Closed from this side, or the input broke: either way it has ended.
  }
  close();
}

Task<> EditorEnd::receive(protocol::Frame frame) {
  if (!frame.dropped.empty()) onUnreadable(frame.dropped);
  if (frame.problem) {
    send(errorMessage(Json(), protocol::rpc::parseError, *frame.problem));
    co_return;
  }
  Json message;
  try {
    message = co_await parseFrame(frame);
  } catch (const Failure& failure) {
    onUnreadable(frame.body);
    send(errorMessage(Json(), protocol::rpc::parseError,
                      fmt::format("The message is not valid JSON: {}.", failure.what())));
    co_return;
  }
  onMessage(std::move(message));
}

Task<> EditorEnd::drained(std::stop_token stop) {
  return writer_.drainTo(size_t{1} << 20, std::move(stop));
}

Task<> EditorEnd::finish() {
  const std::stop_token never;
  const async::Deadline limit(never, std::chrono::seconds(2));
  co_await writer_.finish(limit.token());
}

}  // namespace lockstep::via
