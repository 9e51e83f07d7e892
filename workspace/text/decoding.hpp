#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lockstep::workspace {

/// What stands for a byte that is not UTF-8: U+FFFD, or the Latin-1 character of that number.
enum class StrayBytes { replaced, latin1 };

std::string decodeByte(char byte, StrayBytes stray);
/// Keeps what is UTF-8 already.
std::string decodeStrays(std::string_view bytes, StrayBytes stray);

bool isAscii(std::string_view bytes);
/// Valid UTF-8, and without the escapes by which ISO-2022 spells other scripts in ASCII's bytes.
bool isUtf8Text(std::string_view bytes);
/// Whether a change to bytes that are not UTF-8 has put in anything beyond ASCII, or may have cut a
/// character in two.
bool mixesEncodings(std::string_view before, std::string_view after);

/// "UTF-16LE" and the like, if the bytes have such a BOM or that pattern of NULs.
std::optional<std::string_view> wideEncodingOf(std::string_view bytes);

/// Throws `unsupported` for binary content, and for UTF-16 or UTF-32 that was not decoded.
void requireText(std::string_view bytes, std::string_view name);

/// The lengths of the start and the end that two UTF-8 texts share. They do not overlap, and split
/// no character and no CRLF.
struct SharedEnds {
  size_t head = 0;
  size_t tail = 0;

  SharedEnds(std::string_view left, std::string_view right);
  /// What is left of one of the texts without them.
  std::string_view middleOf(std::string_view text) const {
    return text.substr(head, text.size() - head - tail);
  }
};

}  // namespace lockstep::workspace
