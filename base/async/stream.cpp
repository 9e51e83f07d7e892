#include "base/async/stream.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <asio/posix/stream_descriptor.hpp>

#include "base/async/context.hpp"
#include "base/async/sync.hpp"
#include "base/failure.hpp"

namespace lockstep::async {

struct Stream::State {
  /// One asio wait serves each direction. A stopped caller leaves it armed for the next.
  struct Direction {
    bool armed = false;
    Condition ready;
  };

  Fd fd;
  int originalFlags;
  asio::posix::stream_descriptor descriptor;
  std::shared_ptr<Direction> reading = std::make_shared<Direction>();
  std::shared_ptr<Direction> writing = std::make_shared<Direction>();

  explicit State(Fd owned)
      : fd(std::move(owned)),
        originalFlags(::fcntl(fd.get(), F_GETFL)),
        descriptor(context(), fd.get()) {
    ::fcntl(fd.get(), F_SETFL, originalFlags | O_NONBLOCK);
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    descriptor.release();
    // The flag is shared with whoever else holds the file open, such as the user's shell.
    ::fcntl(fd.get(), F_SETFL, originalFlags);
  }

  Task<> wait(asio::posix::descriptor_base::wait_type type, std::stop_token stop) {
    const auto& direction = type == asio::posix::descriptor_base::wait_read ? reading : writing;
    if (!std::exchange(direction->armed, true)) {
      descriptor.async_wait(type, [direction](std::error_code) {
        direction->armed = false;
        direction->ready.notify();
      });
    }
    return direction->ready.wait(std::move(stop));
  }
};

Stream::Stream(Fd fd) : state_(std::make_unique<State>(std::move(fd))) {}
Stream::Stream(Stream&& other) noexcept = default;
Stream& Stream::operator=(Stream&& other) noexcept = default;
Stream::~Stream() = default;

int Stream::fd() const { return state_->fd.get(); }

Task<> Stream::readable(std::stop_token stop) {
  co_await state_->wait(asio::posix::descriptor_base::wait_read, std::move(stop));
}

Task<> Stream::writable(std::stop_token stop) {
  co_await state_->wait(asio::posix::descriptor_base::wait_write, std::move(stop));
}

Task<size_t> Stream::readSome(std::span<char> buffer, std::stop_token stop) {
  // Without this, a source that is always ready would starve the loop.
  co_await yield();
  while (true) {
    throwIfCancelled(stop);
    const ssize_t count = ::read(fd(), buffer.data(), buffer.size());
    if (count >= 0) co_return static_cast<size_t>(count);
    // EIO is how a terminal says that its other side has closed.
    if (errno == ECONNRESET || errno == EIO) co_return 0;
    if (errno != EAGAIN && errno != EINTR) throwSystemError("Cannot read from the stream");
    co_await readable(stop);
  }
}

Task<> Stream::writeAll(std::string_view bytes, std::stop_token stop) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd(), bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(static_cast<size_t>(count));
      continue;
    }
    if (errno != EAGAIN && errno != EINTR) throwSystemError("Cannot write to the stream");
    co_await writable(stop);
  }
}

}  // namespace lockstep::async
