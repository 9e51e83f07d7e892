#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::media {

/// Lays out words and blocks. Spaces, line breaks and list markers are only owed until more text
/// comes, so empty elements leave nothing behind.
class MarkdownWriter {
 public:
  /// Each run of white space becomes one space.
  void words(std::string_view text);
  /// On one line, as it is.
  void verbatim(std::string_view text);
  void lineBreak() { breaks_ = std::max(breaks_, 1); }
  void blankLine() { breaks_ = 2; }

  /// Until `outdent`, the first line starts with `first` and the others with `rest`.
  void indent(std::string first, std::string rest);
  void outdent() { indents_.pop_back(); }

  const std::string& text() const { return text_; }

 private:
  struct Indent {
    std::string first;
    std::string rest;
    bool begun = false;
  };

  std::string text_;
  std::vector<Indent> indents_;
  int breaks_ = 0;
  bool space_ = false;
  bool begun_ = false;
};

}  // namespace lockstep::media
