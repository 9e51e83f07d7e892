#include "protocol/json_long_strings.hpp"

#include <charconv>
#include <cstdint>
#include <cstring>

#include "base/text.hpp"

namespace lockstep {
namespace {

/// Where the string that opens at `open` closes, or `npos`.
size_t closingQuote(std::string_view text, size_t open) {
  size_t quote = text.find('"', open + 1);
  // An odd number of backslashes before a quote escapes it.
  while (quote != std::string_view::npos &&
         (quote - 1 - text.find_last_not_of('\\', quote - 1)) % 2 == 1) {
    quote = text.find('"', quote + 1);
  }
  return quote;
}

/// The length of the leading run of printable ASCII without a backslash.
size_t plainLength(std::string_view text) {
  constexpr uint64_t eachByte = 0x0101010101010101;
  size_t length = 0;
  for (uint64_t word = 0; length + sizeof word <= text.size(); length += sizeof word) {
    std::memcpy(&word, text.data() + length, sizeof word);
    // Each subtraction sets a byte's top bit if that byte is a control character, or a backslash.
    const uint64_t marks =
        word | (word - (eachByte * ' ')) | ((word ^ (eachByte * '\\')) - eachByte);
    if ((marks & (eachByte * 0x80)) != 0) break;
  }
  for (; length < text.size(); ++length) {
    const auto byte = static_cast<unsigned char>(text[length]);
    if (byte < ' ' || byte >= 0x80 || byte == '\\') break;
  }
  return length;
}

/// Reads `\uXXXX` from the start of the text.
std::optional<uint32_t> takeCodeUnit(std::string_view& text) {
  constexpr size_t length = 6;
  if (text.size() < length || !text.starts_with("\\u")) return std::nullopt;
  uint32_t unit = 0;
  const char* end = text.data() + length;
  if (std::from_chars(text.data() + 2, end, unit, 16).ptr != end) return std::nullopt;
  text.remove_prefix(length);
  return unit;
}

void appendCodePoint(std::string& out, uint32_t point) {
  if (point < 0x80) {
    out += static_cast<char>(point);
    return;
  }
  unsigned following = 1U + (point >= 0x800 ? 1U : 0U) + (point >= 0x10000 ? 1U : 0U);
  out += static_cast<char>((0xFF80U >> following) | (point >> (6 * following)));
  while (following-- > 0) out += static_cast<char>(0x80U | ((point >> (6 * following)) & 0x3FU));
}

/// Decodes the escape at the start of the text. Returns false if it is invalid.
bool takeEscape(std::string_view& text, std::string& out) {
  constexpr std::string_view letters = "n\"t\\r/bf";
  constexpr std::string_view meanings = "\n\"\t\\\r/\b\f";
  for (size_t index = 0; index < letters.size() && text.size() > 1; ++index) {
    if (text[1] != letters[index]) continue;
    out += meanings[index];
    text.remove_prefix(2);
    return true;
  }
  const std::optional<uint32_t> unit = takeCodeUnit(text);
  if (!unit) return false;
  uint32_t point = *unit;
  if (point >= 0xD800 && point <= 0xDFFF) {
    const uint32_t low = takeCodeUnit(text).value_or(0);
    if (point >= 0xDC00 || low < 0xDC00 || low > 0xDFFF) return false;
    point = 0x10000 + ((point - 0xD800) << 10U) + (low - 0xDC00);
  }
  appendCodePoint(out, point);
  return true;
}

/// `text` is what stands between the quotes.
std::optional<std::string> decodeString(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  while (true) {
    size_t length = plainLength(text);
    while (length < text.size() && static_cast<unsigned char>(text[length]) >= 0x80) {
      const size_t character = utf8CharacterLength(text.substr(length));
      if (character == 0) return std::nullopt;
      length += character;
      length += plainLength(text.substr(length));
    }
    out += text.substr(0, length);
    text.remove_prefix(length);
    if (text.empty()) return out;
    if (text.front() != '\\' || !takeEscape(text, out)) return std::nullopt;
  }
}

}  // namespace

std::optional<LongStrings> LongStrings::takeFrom(std::string_view text) {
  LongStrings taken;
  size_t copied = 0;
  size_t position = 0;
  for (size_t open = text.find('"'); open != std::string_view::npos; ++position) {
    const size_t close = closingQuote(text, open);
    if (close == std::string_view::npos) return std::nullopt;
    if (close - open > minBytes) {
      std::optional<std::string> content = decodeString(text.substr(open + 1, close - open - 1));
      if (!content) return std::nullopt;
      taken.decoded.emplace(position, std::move(*content));
      taken.rest += text.substr(copied, open + 1 - copied);
      copied = close;
    }
    open = text.find('"', close + 1);
  }
  if (taken.decoded.empty()) return std::nullopt;
  taken.rest += text.substr(copied);
  return taken;
}

}  // namespace lockstep
