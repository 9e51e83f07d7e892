#pragma once

#include <functional>
#include <map>
#include <memory>

#include "base/async/stream.hpp"
#include "base/async/sync.hpp"
#include "server/far/packet.hpp"

namespace lockstep::far {

/// Carries the connections that are made to the far side's model socket across a link. A tunnel has
/// no address: home hands each to the one service that it offers. Each has its own flow control, so
/// a slow one holds up no other, and no message.
class Tunnels {
 public:
  static constexpr size_t most = 16;
  static constexpr size_t creditBytes = size_t{256} << 10;
  /// How much may be on its way in each direction of a tunnel.
  static constexpr size_t windowBytes = 4 * creditBytes;

  explicit Tunnels(std::function<void(const Packet&)> send) : send_(std::move(send)) {}

  /// Set at home, which alone takes tunnels. It is stopped when the far side hangs up.
  std::function<Task<>(Fd connection, std::stop_token stop)> service;

  /// On the far side: waits until fewer than `most` are open, and then one may be.
  Task<> untilRoom(std::stop_token stop);
  void open(Fd connection);

  /// Throws `invalidArguments` if the other side breaks a limit.
  void take(const Packet& packet);
  /// Drops them all. Await it before destroying this.
  Task<> close();

 private:
  struct Tunnel;

  std::shared_ptr<Tunnel> start(uint32_t number, Fd connection);
  void accept(uint32_t number);
  Task<> sendOn(std::shared_ptr<Tunnel> tunnel);
  Task<> passOn(std::shared_ptr<Tunnel> tunnel);

  std::function<void(const Packet&)> send_;
  std::map<uint32_t, std::shared_ptr<Tunnel>> open_;
  uint32_t lastNumber_ = 0;
  async::Condition closed_;
  std::stop_source ending_;
  async::TaskGroup tasks_;
};

}  // namespace lockstep::far
