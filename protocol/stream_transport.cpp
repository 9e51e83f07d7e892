#include "protocol/stream_transport.hpp"

#include <array>

#include "base/failure.hpp"
#include "protocol/peer.hpp"

namespace lockstep::protocol {
namespace {

constexpr size_t congestedBytes = size_t{1} << 20;
// Far above `congestedBytes`, so that a slow reader's cancellations still get through.
constexpr size_t stopReadingBytes = size_t{16} << 20;
constexpr std::chrono::seconds finalFlushTime{2};

}  // namespace

StreamTransport::StreamTransport(Fd input, Fd output, Framing framing, size_t frameLimit)
    : input_(std::move(input)),
      output_(std::move(output)),
      decoder_(framing, frameLimit),
      writer_(output_, framing) {}

Task<> StreamTransport::serve(Peer& peer, std::stop_token stop) {
  writer_.onBroken = [&peer] { peer.close(); };
  // Not zeroed, so that the pages which no message reaches take no memory.
  std::array<char, size_t{64} << 10> buffer;
  try {
    while (true) {
      const size_t count = co_await input_.readSome(buffer, stop);
      if (count == 0) co_return;
      decoder_.feed({buffer.data(), count});
      while (!stop.stop_requested()) {
        std::optional<Frame> frame = decoder_.next();
        if (!frame) break;
        co_await peer.receive(std::move(*frame));
        co_await writer_.drainTo(stopReadingBytes, stop);
      }
    }
  } catch (const Failure&) {
    // Closed from this side, or the input broke: either way it has ended.
    co_return;
  }
}

bool StreamTransport::congested() const { return writer_.backlog() > congestedBytes; }

Task<> StreamTransport::drained(std::stop_token stop) {
  return writer_.drainTo(congestedBytes, std::move(stop));
}

Task<> StreamTransport::finish() {
  const std::stop_token never;
  const async::Deadline limit(never, finalFlushTime);
  co_await writer_.finish(limit.token());
}

}  // namespace lockstep::protocol
