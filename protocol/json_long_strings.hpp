#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

/// JSON text with its long strings taken out and decoded. A large message is nearly all a few
/// strings, such as a file's content. nlohmann/json reads those a byte at a time, several times
/// more slowly than this, and every message behind a large one has to wait until it is parsed.
struct LongStrings {
  static constexpr size_t minBytes = 1024;

  /// The text, with `""` in place of each long string.
  std::string rest;
  /// By their position among all of the text's strings, member names included.
  std::map<size_t, std::string> decoded;

  /// Returns nothing if the text has no long string, or an invalid one.
  static std::optional<LongStrings> takeFrom(std::string_view text);
};

}  // namespace lockstep
