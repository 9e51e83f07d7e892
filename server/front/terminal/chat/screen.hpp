#pragma once

#include <string>
#include <vector>

#include "base/text.hpp"
#include "server/front/terminal/chat/line.hpp"

namespace lockstep::terminal {

/// Draws inline. Finished lines are printed once, and scroll away like any program's output. Below
/// them are a few live rows, which each `draw` replaces.
class Screen {
 public:
  struct Size {
    size_t columns = 80;
    size_t rows = 24;
  };

  static Size size();
  bool coloured() const { return coloured_; }

  /// Each live row must fit the width. If they are too many, the last are shown.
  void draw(const Lines& finished, const Lines& live);
  void clear();
  /// Others have written to the terminal, so the live rows are no longer where they were.
  void forget();

 private:
  std::string encode(const Line& line) const;
  std::string eraseLive(size_t columns) const;

  bool coloured_ = !environmentVariable("NO_COLOR");
  bool hasLive_ = false;
  /// Of the live rows above the cursor.
  std::vector<size_t> widthsAbove_;
  size_t cursorColumn_ = 0;
};

}  // namespace lockstep::terminal
