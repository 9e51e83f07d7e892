#include "server/commands/plain_output.hpp"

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
  return buffer_.take(more, mostBytes);
}

void PlainOutput::settle(std::string_view text) {
  buffer_.add(text);
  if (!fileLacksEnd()) file_.add(text);
}

}  // namespace lockstep::commands
