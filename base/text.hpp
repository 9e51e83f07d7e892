#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

inline constexpr std::string_view utf8Bom = "\xEF\xBB\xBF";
inline constexpr std::string_view replacementCharacter = "\xEF\xBF\xBD";

/// The length of the well-formed UTF-8 character that `bytes` starts with, or 0 if there is none.
size_t utf8CharacterLength(std::string_view bytes);
bool isValidUtf8(std::string_view bytes);
/// Each byte that is not part of a well-formed character becomes U+FFFD.
std::string toValidUtf8(std::string_view bytes);
/// The longest prefix of at most `limit` bytes that does not split a character.
std::string_view utf8Prefix(std::string_view text, size_t limit);
/// The longest suffix of at most `limit` bytes that does not split a character.
std::string_view utf8Suffix(std::string_view text, size_t limit);

/// Spells out whatever could drive a terminal or reorder what it shows. Keeps newlines and tabs.
std::string printable(std::string_view bytes);
/// The first line, cut to about `limit` bytes, with an ellipsis if anything was left out.
std::string firstLine(std::string_view text, size_t limit);

std::string_view trim(std::string_view text);
std::string asciiLower(std::string_view text);
/// Splits at every separator, keeping empty pieces.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(std::span<const std::string> pieces, std::string_view separator);

/// Matches the whole text. `*` stands for any run of characters and `?` for any one byte.
bool matchesWildcard(std::string_view pattern, std::string_view text);
template <typename Patterns>
bool matchesAny(const Patterns& patterns, std::string_view text) {
  return std::ranges::any_of(patterns,
                             [text](std::string_view one) { return matchesWildcard(one, text); });
}

/// The candidate that `word` is most likely a misspelling of.
std::optional<std::string> nearestWord(std::string_view word,
                                       std::span<const std::string> candidates);

/// The variable's value, or nothing if it is unset or empty.
std::optional<std::string> environmentVariable(const std::string& name);

}  // namespace lockstep
