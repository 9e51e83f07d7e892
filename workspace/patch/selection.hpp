#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lockstep::workspace {

/// A text, cut at both ends of a selected range.
struct SelectedText {
  std::string before;
  std::string selected;
  std::string after;

  /// The same range in a later text. Nothing if the selected text itself has been edited.
  std::optional<SelectedText> followedInto(std::string_view later) const;
};

/// A Markdown fence that no line of the text could close.
std::string fenceFor(std::string_view text);

/// The code in a model's reply, without the fence and the talk around it. Nothing if it has none.
std::optional<std::string> codeInReply(std::string_view reply, std::string_view selected);

/// The code as it must stand in the selection's place: with that one's line endings, and the blank
/// lines at its ends. With `reindent`, also with the indentation that a model has left out.
std::string fittedTo(const SelectedText& place, std::string_view code, bool reindent);

}  // namespace lockstep::workspace
