#pragma once

#include "protocol/frame_writer.hpp"
#include "protocol/transport.hpp"

namespace lockstep::protocol {

/// Frames on two streams, such as the standard input and output that a client starts Lockstep with.
/// It stops reading while the client leaves too much unread, and closes the peer if a write fails.
class StreamTransport final : public Transport {
 public:
  StreamTransport(Fd input, Fd output, Framing framing, size_t frameLimit);

  Task<> serve(Peer& peer, std::stop_token stop) override;
  void post(Message message) override { writer_.write(std::move(message)); }
  bool congested() const override;
  Task<> drained(std::stop_token stop) override;
  /// Gives the other side a moment to take what is queued.
  Task<> finish() override;

 private:
  async::Stream input_;
  async::Stream output_;
  FrameDecoder decoder_;
  FrameWriter writer_;
};

}  // namespace lockstep::protocol
