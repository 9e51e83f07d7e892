#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lockstep::workspace {

/// Which differences between two texts count as a formatter's.
enum class Formatting {
  /// Spaces within lines, line breaks, the kind of quotes, and a line's last comma or semicolon.
  spacing,
  /// Also indentation, parentheses and line continuations, which can change what code means.
  layout,
};

/// `current`, with the text of `base` wherever the change from `base` to `changed` touches lines
/// that have only been reformatted since. That change may then merge with it.
std::string withoutReformatting(std::string_view base, std::string_view changed,
                                std::string_view current, Formatting formatting);

/// Like `mergeThreeWay`, but the change wins over a reformatting of its lines.
std::optional<std::string> mergeOverFormatting(std::string_view base, std::string_view changed,
                                               std::string_view current, Formatting formatting);

}  // namespace lockstep::workspace
