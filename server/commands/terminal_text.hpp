#pragma once

#include <string>
#include <string_view>

namespace lockstep::commands {

/// Turns a program's output into the text that a terminal would be left with: no colour or other
/// control sequences, and only the last state of a line that was redrawn. Clearing the screen keeps
/// what was on it, as scrollback would. Lines are not wrapped, and tabs stay tabs.
class TerminalText {
 public:
  /// How far back a program can go to redraw.
  static constexpr size_t screenBytes = size_t{16} << 10;

  /// Returns the text that can no longer change.
  std::string feed(std::string_view bytes);
  /// Returns the rest, and starts a new screen. An unfinished sequence still waits for its end.
  std::string flush();

 private:
  enum class State { text, escape, intermediate, control, string, stringEscape };

  void print(std::string_view text);
  void obey(char byte);
  void continueSequence(char byte);
  void runControl(char command);
  void scroll(std::string& settled);

  size_t lineStart() const;
  size_t lineEnd() const;
  size_t column() const;
  /// The offset of the character so many after the cursor, or of the line's end.
  size_t offsetAfter(size_t characters) const;
  void moveToColumn(size_t wanted);
  void moveLines(size_t count, bool up);

  std::string screen_;
  /// An offset in `screen_`.
  size_t cursor_ = 0;
  State state_ = State::text;
  std::string parameters_;
};

}  // namespace lockstep::commands
