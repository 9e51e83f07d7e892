#pragma once

#include <functional>
#include <optional>
#include <string>

#include "protocol/frame_writer.hpp"
#include "protocol/transport.hpp"
#include "server/far/tunnels.hpp"

namespace lockstep::far {

/// Either end of the one stream between home and a far server. It carries JSON-RPC messages, and
/// beside them the `Packet`s: heartbeats, the settings, and the bytes of model requests.
class Link final : public protocol::Transport {
 public:
  /// If the other side leaves this much unread, the link is given up.
  static constexpr size_t maxBacklogBytes = size_t{256} << 20;

  using Receiver = std::function<Task<>(protocol::Frame frame)>;

  /// It ends if nothing arrives for `timeout`.
  Link(async::Stream input, async::Stream output, async::Duration timeout);

  Tunnels& tunnels() { return tunnels_; }
  /// Only the far end takes settings.
  std::function<void(std::string_view lent)> onSettings;
  /// Runs for as long as the link is served.
  std::function<Task<>(std::stop_token stop)> whileServed;

  /// Gives each message to the receiver, until the link ends or `stop` is requested.
  Task<> run(Receiver receive, std::stop_token stop);
  /// Makes `run` return. Only the first reason counts.
  void end(std::string reason);
  /// Empty if the stream simply ended.
  const std::string& reason() const { return reason_; }
  void sendPacket(const Packet& packet);

  Task<> serve(protocol::Peer& peer, std::stop_token stop) override;
  void post(protocol::Message message) override;
  bool congested() const override;
  Task<> drained(std::stop_token stop) override;
  /// Gives the other side a moment to take what is queued.
  Task<> finish() override;

 private:
  Task<> read(const Receiver& receive, std::stop_token stop);
  void take(const Packet& packet);
  void beat();

  async::Stream input_;
  async::Stream output_;
  async::Duration timeout_;
  async::Duration beatInterval_;
  async::Timer nextBeat_;
  protocol::FrameWriter writer_;
  Tunnels tunnels_;
  std::stop_source ended_;
  std::string reason_;
};

}  // namespace lockstep::far
