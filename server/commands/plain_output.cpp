#include "server/commands/plain_output.hpp"

#include <algorithm>

namespace lockstep::commands {

void PlainOutput::add(std::string_view bytes) {
  received_ += bytes.size();
  if (fileLacksEnd()) {
    undrawn_.add(bytes);
  } else {
    settle(redacting_.feed(terminal_.feed(bytes)));
  }
}

OutputBuffer::Text PlainOutput::take(bool more, size_t mostBytes) {
  const OutputBuffer::Text ends = undrawn_.take(more);
  buffer_.countSkipped(ends.dropped);
  settle(redacting_.feed(terminal_.feed(ends.text)));
  settle(redacting_.feed(terminal_.flush()));
  if (!more) settle(redacting_.finish());
  OutputBuffer::Text taken = buffer_.take(more, mostBytes);
  leftOutLines_.clear();
  if (taken.dropped > 0 && !fileLacksEnd()) {
    leftOutLines_ = {linesTaken_ + taken.headLines + 1, lines_ - taken.tailLines + 1};
  }
  linesTaken_ = lines_;
  return taken;
}

void PlainOutput::settle(std::string_view text) {
  buffer_.add(text);
  lines_ += static_cast<size_t>(std::ranges::count(text, '\n'));
  if (!fileLacksEnd()) file_.add(text);
}

}  // namespace lockstep::commands
