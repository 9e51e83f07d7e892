#pragma once

#include <cstddef>
#include <string>

namespace lockstep::workspace {

/// What a `Position`'s `character` counts.
enum class Encoding { utf8, utf16, utf32 };

/// How an editor counts its way through a text.
struct Counting {
  Encoding encoding = Encoding::utf16;
  /// As LSP says. To Neovim, Emacs and Helix a CR is a character like any other.
  bool crEndsLine = true;
  /// Neovim counts as if the last line had an ending, even if the text it sent has none.
  bool impliedFinalNewline = false;
};

/// Both count from 0.
struct Position {
  size_t line = 0;
  size_t character = 0;

  bool operator==(const Position&) const = default;
};

struct Range {
  Position start;
  Position end;

  bool operator==(const Range&) const = default;
};

struct TextEdit {
  Range range;
  std::string text;
};

}  // namespace lockstep::workspace
