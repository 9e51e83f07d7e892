#include "protocol/frame_writer.hpp"

#include "base/failure.hpp"

namespace lockstep::protocol {

void FrameWriter::write(Message message) {
  if (ended_.stop_requested()) return;
  const Json* value = std::get_if<Json>(&message);
  const size_t before = queued_.size();
  appendFrame(queued_, framing_,
              value != nullptr ? value->dump() : std::move(std::get<Serialised>(message).text));
  backlog_ += queued_.size() - before;
  if (flushing_.empty()) flushing_.spawn(flush());
}

Task<> FrameWriter::drainTo(size_t bytes, std::stop_token stop) {
  while (backlog_ > bytes) co_await written_.wait(stop);
}

Task<> FrameWriter::finish(std::stop_token stop) {
  const auto giveUp = [this] { ended_.request_stop(); };
  const std::stop_callback onStop(stop, giveUp);
  co_await flushing_.join();
  giveUp();
}

Task<> FrameWriter::flush() {
  // Lets the rest of a burst join this write.
  co_await async::yield();
  try {
    while (!queued_.empty()) {
      const std::string bytes = std::exchange(queued_, {});
      co_await output_.writeAll(bytes, ended_.get_token());
      backlog_ -= bytes.size();
      written_.notify();
    }
  } catch (const Failure&) {
    ended_.request_stop();
    queued_.clear();
    backlog_ = 0;
    written_.notify();
    if (onBroken) onBroken();
  }
}

}  // namespace lockstep::protocol
