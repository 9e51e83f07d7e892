#include "server/commands/input.hpp"

#include <utility>

#include "base/failure.hpp"

namespace lockstep::commands {
namespace {

constexpr std::string_view controlD = "\x04";
/// A terminal's input has no end. Each read needs a Ctrl-D of its own, and one that is typed before
/// the program changes the terminal's mode is lost.
constexpr std::chrono::milliseconds controlDPeriod(250);

}  // namespace

void Input::add(std::string_view text) {
  if (writing_.size() + waiting_.size() + text.size() > mostBytes) {
    throw Failure(Fault::tooLarge,
                  "The command has not read its earlier input, and at most 4 MiB may wait.");
  }
  if (terminal_) {
    typed_ = text;
    echoed_ = 0;
  } else if (text.ends_with(controlD)) {
    text.remove_suffix(controlD.size());
    closed_ = true;
  }
  waiting_ += text;
  changed_.notify();
}

void Input::close() {
  closed_ = true;
  changed_.notify();
}

Task<> Input::feed(std::optional<async::Stream>& stream, std::stop_token stop) {
  try {
    while (stream && (terminal_ || !closed_ || !waiting_.empty())) {
      if (!waiting_.empty()) {
        writing_ = std::exchange(waiting_, {});
        co_await stream->writeAll(writing_, stop);
        writing_ = {};
      } else if (closed_) {
        co_await async::sleep(controlDPeriod, stop);
        co_await stream->writeAll(controlD, stop);
      } else {
        co_await changed_.wait(stop);
      }
    }
  } catch (const Failure&) {
    waiting_.clear();
  }
  closed_ = true;
  stream.reset();
}

bool Input::isEcho(std::string_view output) {
  for (const char byte : output) {
    if (echoed_ < typed_.size() && typed_[echoed_] == byte) {
      ++echoed_;
    } else if (byte != '\r' || !terminal_) {
      typed_.clear();
      return false;
    }
  }
  return true;
}

}  // namespace lockstep::commands
