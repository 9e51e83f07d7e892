#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lockstep::workspace {

/// What one `.editorconfig` says of one file.
struct EditorConfig {
  /// In lower case: "lf", "crlf", "cr", "unset" or a mistake.
  std::optional<std::string> endOfLine;
  /// In lower case.
  std::optional<std::string> charset;
  /// The folders above have no say.
  bool isRoot = false;

  /// `relative` starts from the folder of the `.editorconfig`. What is not understood is skipped.
  static EditorConfig parse(std::string_view text, std::string_view relative);
};

}  // namespace lockstep::workspace
