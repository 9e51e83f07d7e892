#pragma once

#include <deque>
#include <string>

#include "server/front/terminal/chat/keys.hpp"
#include "server/front/terminal/chat/line.hpp"

namespace lockstep::terminal {

/// Text of several lines, edited with readline's keys. It draws nothing itself, so a reply can
/// stream above it and a status line stay below it.
class LineEditor {
 public:
  const std::string& text() const { return now_.text; }
  size_t cursor() const { return now_.cursor; }

  /// False if the key does nothing here, as Up on the first line, or if the text would pass
  /// `longestInput`.
  bool press(const Key& key);
  /// Leaves the cursor after the new text.
  bool replace(size_t from, size_t to, std::string_view text);
  void set(std::string_view text) { replace(0, now_.text.size(), text); }

  /// At most `most` rows, which include the cursor's.
  Lines rows(size_t columns, size_t most, std::string_view placeholder) const;

 private:
  struct State {
    std::string text;
    size_t cursor = 0;
  };

  bool move(const std::string& name);
  bool moveToLine(size_t start);
  bool cut(size_t from, size_t to);
  size_t previous() const;
  size_t next() const;
  size_t lineStart(size_t at) const;
  size_t lineEnd(size_t at) const;
  size_t wordStart(bool (*inWord)(char)) const;
  size_t wordEnd() const;

  State now_;
  std::deque<State> undone_;
  /// The letters of one word are undone together.
  bool inWord_ = false;
  std::string cut_;
};

}  // namespace lockstep::terminal
