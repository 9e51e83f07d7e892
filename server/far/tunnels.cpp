#include "server/far/tunnels.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/failure.hpp"

namespace lockstep::far {
namespace {

constexpr size_t chunkBytes = size_t{32} << 10;

[[noreturn]] void rejectTunnel(const std::string& what) {
  throw Failure(Fault::invalidArguments, "The other side " + what + ".");
}

}  // namespace

struct Tunnels::Tunnel {
  Tunnel(uint32_t given, Fd connection, const std::stop_token& parent)
      : number(given), stream(std::move(connection)), life(parent) {}

  uint32_t number;
  async::Stream stream;
  async::Deadline life;
  /// What has arrived, and is not yet written to the stream.
  std::string inbox;
  size_t uncredited = 0;
  bool closedByPeer = false;
  async::Condition changed;
};

Task<> Tunnels::untilRoom(std::stop_token stop) {
  while (open_.size() >= most) co_await closed_.wait(stop);
}

void Tunnels::open(Fd connection) {
  send_({Packet::Kind::open, ++lastNumber_});
  start(lastNumber_, std::move(connection));
}

std::shared_ptr<Tunnels::Tunnel> Tunnels::start(uint32_t number, Fd connection) {
  auto tunnel = std::make_shared<Tunnel>(number, std::move(connection), ending_.get_token());
  open_[number] = tunnel;
  tasks_.spawn(sendOn(tunnel));
  tasks_.spawn(passOn(tunnel));
  return tunnel;
}

void Tunnels::accept(uint32_t number) {
  if (!service || number <= lastNumber_) rejectTunnel("opened a tunnel out of turn");
  if (open_.size() >= most) rejectTunnel("made more than 16 model requests at once");
  lastNumber_ = number;
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0)
    throwSystemError("Cannot make a socket");
  for (const int end : ends) ::fcntl(end, F_SETFD, FD_CLOEXEC);
  Fd served(ends[1]);
  const std::shared_ptr<Tunnel> tunnel = start(number, Fd(ends[0]));
  tasks_.spawn(service(std::move(served), tunnel->life.token()));
}

void Tunnels::take(const Packet& packet) {
  if (packet.kind == Packet::Kind::open) {
    accept(packet.number);
    return;
  }
  const auto found = open_.find(packet.number);
  if (found == open_.end()) return;  // It crossed our own `close`.
  const std::shared_ptr<Tunnel> tunnel = found->second;
  if (packet.kind == Packet::Kind::data) {
    if (tunnel->inbox.size() + packet.bytes.size() > windowBytes + chunkBytes)
      rejectTunnel("sent more than it was allowed to");
    tunnel->inbox += packet.bytes;
  } else if (packet.kind == Packet::Kind::credit) {
    tunnel->uncredited -= std::min(tunnel->uncredited, creditBytes);
  } else {
    open_.erase(found);
    closed_.notify();
    tunnel->closedByPeer = true;
    // A request whose maker has gone is of no use, but the end of a response is.
    if (service) tunnel->life.stop();
  }
  tunnel->changed.notify();
}

Task<> Tunnels::sendOn(std::shared_ptr<Tunnel> tunnel) {
  const std::stop_token stop = tunnel->life.token();
  std::vector<char> buffer(chunkBytes);
  try {
    while (const size_t count = co_await tunnel->stream.readSome(buffer, stop)) {
      if (tunnel->closedByPeer) continue;
      send_({Packet::Kind::data, tunnel->number, {buffer.data(), count}});
      tunnel->uncredited += count;
      while (tunnel->uncredited >= windowBytes && !tunnel->closedByPeer)
        co_await tunnel->changed.wait(stop);
    }
  } catch (const Failure&) {
    tunnel->inbox.clear();  // Stopped or broken: either way it has ended.
  }
  tunnel->life.stop();
  if (open_.erase(tunnel->number) == 0) co_return;
  send_({Packet::Kind::close, tunnel->number});
  closed_.notify();
}

Task<> Tunnels::passOn(std::shared_ptr<Tunnel> tunnel) {
  const std::stop_token stop = tunnel->life.token();
  size_t passed = 0;
  while (!stop.stop_requested() && !(tunnel->closedByPeer && tunnel->inbox.empty())) {
    const std::string bytes = std::exchange(tunnel->inbox, {});
    try {
      if (bytes.empty()) co_await tunnel->changed.wait(stop);
      co_await tunnel->stream.writeAll(bytes, stop);
    } catch (const Failure&) {
      // A request may be refused before it has been read. `sendOn` still has to carry the refusal.
      co_return;
    }
    for (passed += bytes.size(); passed >= creditBytes; passed -= creditBytes)
      send_({Packet::Kind::credit, tunnel->number});
  }
  tunnel->life.stop();
}

Task<> Tunnels::close() {
  open_.clear();
  ending_.request_stop();
  co_await tasks_.join();
}

}  // namespace lockstep::far
