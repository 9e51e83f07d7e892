#include "protocol/frame_writer.hpp"

#include "base/failure.hpp"

namespace lockstep::protocol {
namespace {

/// About as long as its text, without writing that.
size_t estimatedSize(const Json& value) {
  constexpr size_t punctuationOrNumber = 4;
  size_t bytes = punctuationOrNumber + value.text().size();
  for (const Json& item : value.items()) bytes += estimatedSize(item);
  for (const auto& [key, member] : value.members()) bytes += key.size() + estimatedSize(member);
  return bytes;
}

size_t sizeOf(const Message& message) {
  const Json* value = std::get_if<Json>(&message);
  return value != nullptr ? estimatedSize(*value) : std::get<Serialised>(message).text.size();
}

std::string serialise(Message message) {
  const Json* value = std::get_if<Json>(&message);
  return value != nullptr ? value->dump() : std::move(std::get<Serialised>(message).text);
}

}  // namespace

void FrameWriter::write(Message message) {
  if (ended_.stop_requested()) return;
  if (queued_.empty() || queued_.back().large) queued_.emplace_back();
  Batch& batch = queued_.back();
  size_t bytes = sizeOf(message);
  if (bytes >= largeFrameBytes) {
    batch.large = std::move(message);
  } else {
    const size_t before = batch.frames.size();
    appendFrame(batch.frames, framing_, serialise(std::move(message)));
    bytes = batch.frames.size() - before;
  }
  batch.bytes += bytes;
  backlog_ += bytes;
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

Task<> FrameWriter::writeLarge(Message message) {
  const std::string body = co_await async::offload([&] { return serialise(std::move(message)); });
  const std::string start = frameStart(framing_, body.size());
  co_await output_.writeAll(start, ended_.get_token());
  co_await output_.writeAll(body, ended_.get_token());
  co_await output_.writeAll(frameEnd(framing_), ended_.get_token());
}

Task<> FrameWriter::flush() {
  // Lets the rest of a burst join this write.
  co_await async::yield();
  try {
    while (!queued_.empty()) {
      Batch batch = std::move(queued_.front());
      queued_.pop_front();
      co_await output_.writeAll(batch.frames, ended_.get_token());
      if (batch.large) co_await writeLarge(std::move(*batch.large));
      backlog_ -= batch.bytes;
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
