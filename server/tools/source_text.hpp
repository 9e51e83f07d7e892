#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "workspace/documents/file_state.hpp"

namespace lockstep::tools {

/// A file's current text, addressed as an editor's language servers address it. Make it off the
/// loop.
class SourceText {
 public:
  /// Throws `notFound`, or `unsupported` if the file is not text.
  SourceText(const workspace::FileState& state, const workspace::Counting& counting);

  /// Decoded, and without the BOM.
  const std::string& text() const { return text_; }
  /// From 0, without its ending. Empty past the end.
  std::string_view line(size_t index) const;
  /// Nothing for a line that does not exist, or a place inside a character.
  std::optional<size_t> offsetOf(workspace::Position position) const;
  workspace::Position positionOf(size_t offset) const;
  /// The first place at or after `from` where it stands as a whole word.
  std::optional<size_t> findWord(std::string_view word, size_t from) const;

 private:
  std::string text_;
  workspace::Encoding encoding_;
  std::vector<size_t> lineStarts_;
};

}  // namespace lockstep::tools
