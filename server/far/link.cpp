#include "server/far/link.hpp"

#include <fmt/format.h>

#include <vector>

#include "base/async/scope.hpp"
#include "base/failure.hpp"
#include "protocol/peer.hpp"

namespace lockstep::far {
namespace {

constexpr size_t congestedLinkBytes = size_t{1} << 20;
constexpr int beatsInTimeout = 5;
constexpr std::chrono::milliseconds shortestBeatInterval{200};
/// Room for a frame at the editor's limit, once its URIs are longer.
constexpr size_t longestLinkFrame = protocol::maxFrameBytes + (size_t{1} << 20);

}  // namespace

Link::Link(async::Stream input, async::Stream output, async::Duration timeout)
    : input_(std::move(input)),
      output_(std::move(output)),
      timeout_(timeout),
      beatInterval_(timeout / beatsInTimeout),
      writer_(output_, protocol::Framing::headers),
      tunnels_([this](const Packet& packet) { sendPacket(packet); }) {
  writer_.onBroken = [this] { end({}); };
}

void Link::end(std::string reason) {
  if (!ended_.stop_requested()) reason_ = std::move(reason);
  ended_.request_stop();
}

void Link::post(protocol::Message message) {
  if (writer_.backlog() > maxBacklogBytes) {
    end("The other side has left 256 MiB unread.");
    return;
  }
  writer_.write(std::move(message));
}

void Link::sendPacket(const Packet& packet) { post(protocol::Serialised{packet.encode()}); }

void Link::beat() {
  const auto interval = std::chrono::duration_cast<std::chrono::milliseconds>(beatInterval_);
  sendPacket({Packet::Kind::beat, static_cast<uint32_t>(interval.count())});
  nextBeat_.start(beatInterval_, [this] { beat(); });
}

void Link::take(const Packet& packet) {
  if (packet.kind == Packet::Kind::beat) {
    const auto wanted = std::max(std::chrono::milliseconds(packet.number), shortestBeatInterval);
    if (wanted >= beatInterval_) return;
    beatInterval_ = wanted;
    beat();
  } else if (packet.kind != Packet::Kind::settings) {
    tunnels_.take(packet);
  } else if (onSettings) {
    onSettings(packet.bytes);
  }
}

Task<> Link::read(const Receiver& receive, std::stop_token stop) {
  protocol::FrameDecoder decoder(protocol::Framing::headers, longestLinkFrame);
  std::vector<char> buffer(size_t{64} << 10);
  // One timer for many reads. Time that the receiver takes is not silence.
  bool heard = true;
  bool reading = false;
  int silentChecks = 0;
  async::Timer watch;
  std::function<void()> check = [&] {
    silentChecks = std::exchange(heard, false) || !reading ? 0 : silentChecks + 1;
    if (silentChecks < beatsInTimeout) {
      watch.start(timeout_ / beatsInTimeout, check);
    } else {
      end(fmt::format("Nothing arrived for {} s.",
                      std::chrono::duration_cast<std::chrono::seconds>(timeout_).count()));
    }
  };
  check();
  while (true) {
    reading = true;
    const size_t count = co_await input_.readSome(buffer, stop);
    if (count == 0) co_return;
    reading = false;
    heard = true;
    decoder.feed({buffer.data(), count});
    while (std::optional<protocol::Frame> frame = decoder.next()) {
      async::throwIfCancelled(stop);
      // Going on without a message would leave the two sides disagreeing.
      if (frame->problem) {
        throw Failure(Fault::ioError,
                      "The other side sent something that is no message, or one of over 64 MiB. "
                      "Check that nothing in its shell's start-up files prints in the background.");
      }
      if (const std::optional<Packet> packet = Packet::parse(frame->body)) {
        take(*packet);
      } else {
        co_await receive(std::move(*frame));
      }
    }
  }
}

Task<> Link::run(Receiver receive, std::stop_token stop) {
  const auto endNow = [this] { end({}); };
  const std::stop_callback onStop(stop, endNow);
  const async::ScopeBody body = [&](async::TaskScope& scope) -> Task<> {
    if (whileServed) scope.spawn(whileServed(scope.token()));
    co_await read(receive, scope.token());
  };
  beat();
  try {
    co_await async::withScope(ended_.get_token(), body);
  } catch (const std::exception& error) {
    end(error.what());
  }
  end({});
  nextBeat_.cancel();
}

Task<> Link::serve(protocol::Peer& peer, std::stop_token stop) {
  return run([&peer](protocol::Frame frame) { return peer.receive(std::move(frame)); },
             std::move(stop));
}

bool Link::congested() const {
  return !ended_.stop_requested() && writer_.backlog() > congestedLinkBytes;
}

Task<> Link::drained(std::stop_token stop) {
  async::Deadline stoppedOrEnded(stop);
  const auto giveUp = [&] { stoppedOrEnded.stop(); };
  const std::stop_callback onEnd(ended_.get_token(), giveUp);
  try {
    co_await writer_.drainTo(congestedLinkBytes, stoppedOrEnded.token());
  } catch (const Cancelled&) {
    async::throwIfCancelled(stop);
  }
}

Task<> Link::finish() {
  // Only now, so that a turn sees that it is cancelled before it sees its model request fail.
  co_await tunnels_.close();
  const std::stop_token never;
  const async::Deadline limit(never, std::chrono::seconds(reason_.empty() ? 2 : 0));
  co_await writer_.finish(limit.token());
}

}  // namespace lockstep::far
