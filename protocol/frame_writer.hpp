#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "base/async/stream.hpp"
#include "base/async/sync.hpp"
#include "protocol/framing.hpp"
#include "protocol/transport.hpp"

namespace lockstep::protocol {

/// Queues messages and writes them to a stream as frames, in order. Large ones are serialised on
/// the thread pool. The stream must stay open until `finish` has been awaited.
class FrameWriter {
 public:
  FrameWriter(async::Stream& output, Framing framing) : output_(output), framing_(framing) {}

  /// Called when a write fails. Queued and later messages are dropped.
  std::function<void()> onBroken;

  void write(Message message);
  /// About how many bytes the other side has not yet taken.
  size_t backlog() const { return backlog_; }
  /// Waits until the backlog is at most that large.
  Task<> drainTo(size_t bytes, std::stop_token stop);
  /// Writes what is queued, or as much as it can until `stop`. Later messages are dropped.
  Task<> finish(std::stop_token stop);

 private:
  /// The frames of small messages, and the large message that follows them, if one does.
  struct Batch {
    std::string frames;
    std::optional<Message> large;
    /// What it has added to the backlog.
    size_t bytes = 0;
  };

  Task<> flush();
  Task<> writeLarge(Message message);

  async::Stream& output_;
  Framing framing_;
  std::deque<Batch> queued_;
  size_t backlog_ = 0;
  async::Condition written_;
  async::TaskGroup flushing_;
  std::stop_source ended_;
};

}  // namespace lockstep::protocol
