#pragma once

#include <string>

#include "server/front/terminal/chat/line.hpp"

namespace lockstep::terminal {

/// Renders a reply while it arrives. Lines that later text cannot change are handed over once, for
/// the scrollback; the rest are rendered anew each time. Without md4c, the text is shown as it is.
class MarkdownStream {
 public:
  /// Tables are fitted to `columns`. Where there is no colour, code keeps its backticks.
  MarkdownStream(size_t columns, bool coloured) : columns_(columns), coloured_(coloured) {}

  void add(std::string_view text) { source_ += text; }
  Lines takeSettled();
  /// All that has not been taken.
  Lines rest() const;

 private:
  size_t columns_;
  bool coloured_;
  std::string source_;
  size_t settledBytes_ = 0;
  size_t takenLines_ = 0;
};

}  // namespace lockstep::terminal
