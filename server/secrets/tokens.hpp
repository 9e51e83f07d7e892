#pragma once

#include <span>
#include <string_view>

namespace lockstep::secrets {

/// A kind of credential that is known by how it starts, such as GitHub's.
struct TokenShape {
  /// At least three bytes.
  std::string_view prefix;
  /// What may follow it, besides letters and digits.
  std::string_view punctuation;
  /// The least that must follow.
  size_t shortest = 0;
  /// The prefix is a heading, which stays, as in a PEM file.
  bool keepsPrefix = false;

  struct Match {
    /// With the prefix. Zero if it is no token.
    size_t length = 0;
    /// It runs to the end of the text, so more text could change the answer.
    bool open = false;
  };
  /// For a text that has the prefix at this place.
  Match match(std::string_view text, size_t at) const;
};

inline constexpr size_t longestToken = 8192;

std::span<const TokenShape> tokenShapes();

/// Whether a token could start here, rather than this being the middle of a word or of base64.
bool startsWord(std::string_view text, size_t at);

/// Whether it looks made by a machine, rather than being a word, a name or a placeholder.
bool looksRandom(std::string_view word);

inline bool isLetterOrDigit(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

}  // namespace lockstep::secrets
