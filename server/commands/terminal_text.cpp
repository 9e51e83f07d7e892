#include "server/commands/terminal_text.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

namespace lockstep::commands {
namespace {

constexpr char escapeByte = '\x1b';
/// A move of the cursor pads a line no further than this.
constexpr size_t widestPadding = 256;
constexpr size_t longestParameters = 64;

bool startsCharacter(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80; }

size_t countCharacters(std::string_view text) {
  return static_cast<size_t>(std::count_if(text.begin(), text.end(), startsCharacter));
}

/// The length of the start that has no control character but tabs and, if wanted, newlines.
size_t printableLength(std::string_view bytes, bool newlines) {
  const char* const start = bytes.data();
  const char* const end = start + bytes.size();
  const char* at = start;
  for (; at != end; ++at) {
    const auto byte = static_cast<unsigned char>(*at);
    if (byte < ' ' ? byte != '\t' && (byte != '\n' || !newlines) : byte == 0x7f) break;
  }
  return static_cast<size_t>(at - start);
}

}  // namespace

std::string TerminalText::feed(std::string_view bytes) {
  std::string settled;
  while (!bytes.empty()) {
    size_t length = state_ == State::text ? printableLength(bytes, cursor_ == screen_.size()) : 0;
    if (length > 0) {
      print(bytes.substr(0, length));
    } else if (state_ == State::text && bytes.front() == '\0') {
      // A terminal drops them, which would join the names that `find -print0` gives.
      print("␀");
      length = std::min(bytes.find_first_not_of('\0'), bytes.size());
    } else if (state_ == State::text) {
      obey(bytes.front());
    } else {
      continueSequence(bytes.front());
    }
    bytes.remove_prefix(std::max<size_t>(length, 1));
    if (screen_.size() > 2 * screenBytes) scroll(settled);
  }
  return settled;
}

std::string TerminalText::flush() {
  cursor_ = 0;
  return std::exchange(screen_, {});
}

void TerminalText::scroll(std::string& settled) {
  const size_t gone = screen_.size() - screenBytes;
  settled.append(screen_, 0, gone);
  screen_.erase(0, gone);
  cursor_ -= std::min(cursor_, gone);
}

void TerminalText::print(std::string_view text) {
  const size_t end = cursor_ == screen_.size() ? cursor_ : offsetAfter(countCharacters(text));
  screen_.replace(cursor_, end - cursor_, text);
  cursor_ += text.size();
}

void TerminalText::obey(char byte) {
  switch (byte) {
    case escapeByte: state_ = State::escape; break;
    case '\r': cursor_ = lineStart(); break;
    case '\n':
      cursor_ = lineEnd();
      if (cursor_ == screen_.size()) screen_ += '\n';
      ++cursor_;
      break;
    case '\b':
      while (cursor_ > 0 && screen_[cursor_ - 1] != '\n') {
        if (startsCharacter(screen_[--cursor_])) break;
      }
      break;
    default: break;
  }
}

void TerminalText::continueSequence(char byte) {
  const State state = std::exchange(state_, State::text);
  const bool inString = state == State::string || state == State::stringEscape;
  // A sequence that never ends must not swallow more than its line.
  if (byte == '\n' || (!inString && static_cast<unsigned char>(byte) < ' ')) {
    obey(byte);
  } else if (inString) {
    if (byte == '\a' || (state == State::stringEscape && byte == '\\')) return;
    state_ = byte == escapeByte ? State::stringEscape : State::string;
  } else if (state == State::control) {
    if (byte >= '@' && byte <= '~') {
      runControl(byte);
    } else if (parameters_.size() < longestParameters) {
      parameters_ += byte;
      state_ = State::control;
    }
  } else if (byte >= ' ' && byte <= '/') {
    state_ = State::intermediate;
  } else if (state == State::escape && byte == '[') {
    parameters_.clear();
    state_ = State::control;
  } else if (state == State::escape && std::string_view("]PX^_").find(byte) != std::string::npos) {
    state_ = State::string;
  }
}

void TerminalText::runControl(char command) {
  size_t number = 0;
  std::from_chars(parameters_.data(), parameters_.data() + parameters_.size(), number);
  const size_t count = std::clamp<size_t>(number, 1, screenBytes);
  switch (command) {
    case 'A':
    case 'B': {
      const size_t from = column();
      moveLines(count, command == 'A');
      moveToColumn(from);
      break;
    }
    case 'E':
    case 'F': moveLines(count, command == 'F'); break;
    case 'C': moveToColumn(column() + count); break;
    case 'D': moveToColumn(column() - std::min(column(), count)); break;
    case 'G': moveToColumn(count - 1); break;
    case 'P': screen_.erase(cursor_, offsetAfter(count) - cursor_); break;
    case 'K': {
      const size_t from = number == 0 ? 0 : column();
      const size_t start = number == 0 ? cursor_ : lineStart();
      screen_.erase(start, (number == 1 ? cursor_ : lineEnd()) - start);
      cursor_ = start;
      // What stays on the line keeps its place.
      if (cursor_ == lineEnd()) break;
      screen_.insert(cursor_, from, ' ');
      cursor_ += from;
      break;
    }
    case 'J':
      if (number == 0) screen_.resize(cursor_);
      break;
    case 'H':
    case 'f':
      cursor_ = screen_.size();
      if (cursor_ != lineStart()) obey('\n');
      break;
    default: break;
  }
}

size_t TerminalText::lineStart() const {
  return std::string_view(screen_).substr(0, cursor_).rfind('\n') + 1;
}

size_t TerminalText::lineEnd() const {
  return std::min(screen_.find('\n', cursor_), screen_.size());
}

size_t TerminalText::column() const {
  const size_t start = lineStart();
  return countCharacters(std::string_view(screen_).substr(start, cursor_ - start));
}

size_t TerminalText::offsetAfter(size_t characters) const {
  size_t at = cursor_;
  for (; at < screen_.size() && screen_[at] != '\n'; ++at) {
    if (startsCharacter(screen_[at]) && characters-- == 0) break;
  }
  return at;
}

void TerminalText::moveToColumn(size_t wanted) {
  cursor_ = lineStart();
  cursor_ = offsetAfter(wanted);
  const size_t reached = column();
  if (wanted > reached && wanted <= widestPadding) print(std::string(wanted - reached, ' '));
}

void TerminalText::moveLines(size_t count, bool up) {
  cursor_ = lineStart();
  for (; count > 0 && (up ? cursor_ > 0 : lineEnd() < screen_.size()); --count) {
    cursor_ = up ? cursor_ - 1 : lineEnd() + 1;
    cursor_ = lineStart();
  }
}

}  // namespace lockstep::commands
