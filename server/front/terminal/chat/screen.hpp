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
  /// Others may have written to the terminal, so the next `draw` draws even what has not changed.
  void invalidate() { drawn_.clear(); }

 private:
  void forget();
  std::string encode(const Line& line) const;
  std::string eraseLive(size_t columns) const;

  bool coloured_ = !environmentVariable("NO_COLOR");
  bool hasLive_ = false;
  /// The live rows as they were last sent, and the size that they were drawn for.
  std::string drawn_;
  /// Of the live rows above the cursor.
  std::vector<size_t> widthsAbove_;
  size_t cursorColumn_ = 0;
};

}  // namespace lockstep::terminal
