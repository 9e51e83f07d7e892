#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "base/fd.hpp"

namespace lockstep::terminal {

enum class Style { plain, bold, dim, red, green, yellow, cyan };

/// Standard output or standard error. All that is written passes through `printable`, so text from
/// a model, a file or a command can never drive the terminal.
class Terminal {
 public:
  /// Uses colour if the stream is a terminal, unless `NO_COLOR` or `TERM=dumb` says not to.
  explicit Terminal(std::FILE* stream);

  void write(std::string_view text, Style style = Style::plain);
  /// Starts a new line first, if one is under way.
  void line(std::string_view text, Style style = Style::plain);
  void endLine();
  /// The user's Enter has ended the line.
  void markLineEnded() { atLineStart_ = true; }
  bool atLineStart() const { return atLineStart_; }
  void diff(std::string_view unified);
  /// As `diff`, but a pipe gets the exact text, so that git can apply it.
  void patch(std::string_view unified);

  /// Whether the reader has gone, as `head` does.
  bool broken() const { return std::ferror(stream_) != 0; }

 private:
  std::FILE* stream_;
  bool coloured_;
  bool atLineStart_ = true;
};

std::string yesNoPrompt(std::string_view question);
bool isYes(std::string_view answer);
/// Reads the answer from standard input, and blocks.
bool askYesNo(Terminal& terminal, std::string_view question);
/// The same, but with no terminal it is a no, and says to add `--yes`.
bool confirm(Terminal& errors, std::string_view question);

/// The terminal of standard input, opened afresh: making standard input itself non-blocking would
/// do the same to standard output. Empty if it cannot be opened.
Fd openKeyboard();

}  // namespace lockstep::terminal
