#include "base/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace lockstep {
namespace {

bool isContinuationByte(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

unsigned codePointOf(std::string_view character) {
  const unsigned lead = static_cast<unsigned char>(character[0]);
  if (character.size() == 1) return lead;
  unsigned point = lead & (0x7FU >> character.size());
  for (const char byte : character.substr(1)) {
    point = (point << 6U) | (static_cast<unsigned char>(byte) & 0x3FU);
  }
  return point;
}

bool controlsDisplay(unsigned point) {
  const bool control = point < 0x20 || (point >= 0x7F && point <= 0x9F);
  const bool bidirectional = (point >= 0x202A && point <= 0x202E) ||
                             (point >= 0x2066 && point <= 0x2069) || point == 0x200E ||
                             point == 0x200F || point == 0x061C;
  return (control && point != '\n' && point != '\t') || bidirectional;
}

size_t editDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t column = 1; column < row.size(); ++column) {
      const size_t replaced = diagonal + (letter == to[column - 1] ? 0 : 1);
      diagonal = row[column];
      row[column] = std::min({replaced, row[column] + 1, row[column - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

size_t utf8CharacterLength(std::string_view bytes) {
  if (bytes.empty()) return 0;
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const size_t length = 2U + (lead >= 0xE0 ? 1U : 0U) + (lead >= 0xF0 ? 1U : 0U);
  if (bytes.size() < length) return 0;
  for (size_t index = 1; index < length; ++index) {
    if (!isContinuationByte(bytes[index])) return 0;
  }
  const auto second = static_cast<unsigned char>(bytes[1]);
  const bool overlong = (lead == 0xE0 && second < 0xA0) || (lead == 0xF0 && second < 0x90);
  const bool surrogate = lead == 0xED && second >= 0xA0;
  const bool beyondUnicode = lead == 0xF4 && second >= 0x90;
  return overlong || surrogate || beyondUnicode ? 0 : length;
}

bool isValidUtf8(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t length = utf8CharacterLength(bytes);
    if (length == 0) return false;
    bytes.remove_prefix(length);
  }
  return true;
}

std::string toValidUtf8(std::string_view bytes) {
  if (isValidUtf8(bytes)) return std::string(bytes);
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const size_t length = utf8CharacterLength(bytes);
    text += length == 0 ? replacementCharacter : bytes.substr(0, length);
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

std::string_view utf8Prefix(std::string_view text, size_t limit) {
  if (text.size() <= limit) return text;
  for (int step = 0; step < 3 && limit > 0 && isContinuationByte(text[limit]); ++step) --limit;
  return text.substr(0, limit);
}

std::string_view utf8Suffix(std::string_view text, size_t limit) {
  if (text.size() <= limit) return text;
  text.remove_prefix(text.size() - limit);
  for (int step = 0; step < 3 && !text.empty() && isContinuationByte(text[0]); ++step) {
    text.remove_prefix(1);
  }
  return text;
}

std::string printable(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    if (bytes.starts_with("\r\n")) bytes.remove_prefix(1);
    const size_t length = utf8CharacterLength(bytes);
    if (length == 0) {
      text += replacementCharacter;
    } else if (const unsigned point = codePointOf(bytes.substr(0, length));
               !controlsDisplay(point)) {
      text += bytes.substr(0, length);
    } else if (point <= 0xFF) {
      text += fmt::format("\\x{:02x}", point);
    } else {
      text += fmt::format("\\u{:04x}", point);
    }
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

std::string firstLine(std::string_view text, size_t limit) {
  text = trim(text);
  const std::string_view line = utf8Prefix(text.substr(0, text.find_first_of("\r\n")), limit);
  return std::string(line) + (line.size() < text.size() ? "…" : "");
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view space = " \t\r\n\f\v";
  const size_t first = text.find_first_not_of(space);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(space) - first + 1);
}

std::string asciiLower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (true) {
    const size_t end = text.find(separator);
    pieces.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

std::string join(std::span<const std::string> pieces, std::string_view separator) {
  std::string text;
  for (const std::string& piece : pieces) {
    if (&piece != pieces.data()) text += separator;
    text += piece;
  }
  return text;
}

bool matchesWildcard(std::string_view pattern, std::string_view text) {
  size_t inPattern = 0;
  size_t inText = 0;
  size_t lastStar = std::string_view::npos;
  size_t afterStar = 0;
  while (inText < text.size()) {
    const bool more = inPattern < pattern.size();
    if (more && pattern[inPattern] == '*') {
      lastStar = inPattern++;
      afterStar = inText;
    } else if (more && (pattern[inPattern] == '?' || pattern[inPattern] == text[inText])) {
      ++inPattern;
      ++inText;
    } else if (lastStar != std::string_view::npos) {
      inPattern = lastStar + 1;
      inText = ++afterStar;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', inPattern) == std::string_view::npos;
}

std::optional<std::string> nearestWord(std::string_view word,
                                       std::span<const std::string> candidates) {
  const std::string lower = asciiLower(word.substr(0, 64));
  std::optional<std::string> nearest;
  size_t least = std::max<size_t>(lower.size() / 2, 2) + 1;
  for (const std::string& candidate : candidates) {
    if (const size_t distance = editDistance(lower, asciiLower(candidate)); distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

std::optional<std::string> environmentVariable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

}  // namespace lockstep
