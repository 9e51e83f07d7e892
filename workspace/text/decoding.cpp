#include "workspace/text/decoding.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <unordered_map>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::workspace {
namespace {

bool canCutAt(std::string_view text, size_t at) {
  if (at == 0 || at == text.size()) return true;
  if (text[at] == '\n') return text[at - 1] != '\r';
  return (static_cast<unsigned char>(text[at]) & 0xC0U) != 0x80U;
}

bool isAsciiByte(char byte) { return static_cast<unsigned char>(byte) < 0x80U; }

/// Where ISO-2022 next shifts to a script of two bytes to a character.
size_t nextShift(std::string_view bytes, size_t from) {
  for (size_t at = bytes.find("\x1B$", from); at != std::string_view::npos;
       at = bytes.find("\x1B$", at + 1)) {
    if (bytes.substr(at + 2, 1).find_first_of("@AB()") == 0) return at;
  }
  return std::string_view::npos;
}

/// How often each run of characters beyond ASCII occurs. In Shift-JIS, GBK and Big5, a character's
/// second byte can be one of ASCII's, so such a byte counts as part of the run before it.
std::unordered_map<std::string_view, size_t> runsBeyondAscii(std::string_view bytes) {
  std::unordered_map<std::string_view, size_t> runs;
  for (const auto* end = bytes.begin(); end != bytes.end();) {
    const auto* start = std::find_if_not(end, bytes.end(), isAsciiByte);
    end = std::find_if(start, bytes.end(), isAsciiByte);
    if (end != bytes.end() && *end >= '@') ++end;
    if (start != end) ++runs[{start, end}];
  }
  for (size_t at = nextShift(bytes, 0); at != std::string_view::npos;) {
    const size_t back = std::min(bytes.find("\x1B(", at), bytes.size());
    ++runs[bytes.substr(at, back + 3 - at)];
    at = nextShift(bytes, back);
  }
  return runs;
}

}  // namespace

bool isAscii(std::string_view bytes) { return std::ranges::all_of(bytes, isAsciiByte); }

bool isUtf8Text(std::string_view bytes) {
  return isValidUtf8(bytes) && (nextShift(bytes, 0) == std::string_view::npos || !isAscii(bytes));
}

bool mixesEncodings(std::string_view before, std::string_view after) {
  if (isUtf8Text(before)) return false;
  std::unordered_map<std::string_view, size_t> old = runsBeyondAscii(before);
  return std::ranges::any_of(runsBeyondAscii(after),
                             [&](const auto& run) { return run.second > old[run.first]; });
}

std::string decodeByte(char byte, StrayBytes stray) {
  const auto code = static_cast<unsigned char>(byte);
  if (code < 0x80U) return {byte};
  if (stray == StrayBytes::replaced) return std::string(replacementCharacter);
  return {static_cast<char>(0xC0U | (code >> 6U)), static_cast<char>(0x80U | (code & 0x3FU))};
}

std::string decodeStrays(std::string_view bytes, StrayBytes stray) {
  if (isValidUtf8(bytes)) return std::string(bytes);
  std::string text;
  while (!bytes.empty()) {
    const size_t length = utf8CharacterLength(bytes);
    text += length == 0 ? decodeByte(bytes.front(), stray) : std::string(bytes.substr(0, length));
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

std::optional<std::string_view> wideEncodingOf(std::string_view bytes) {
  using namespace std::string_view_literals;
  if (bytes.starts_with("\xFF\xFE\0\0"sv)) return "UTF-32LE";
  if (bytes.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32BE";
  if (bytes.starts_with("\xFF\xFE")) return "UTF-16LE";
  if (bytes.starts_with("\xFE\xFF")) return "UTF-16BE";

  const std::string_view sample = bytes.substr(0, 256);
  if (sample.size() < 4 || bytes.size() % 2 != 0) return std::nullopt;
  std::array<size_t, 2> nuls{};
  for (size_t at = 0; at < sample.size(); ++at) nuls.at(at % 2) += sample[at] == '\0' ? 1 : 0;
  if (nuls[0] == 0 && nuls[1] > sample.size() / 4) return "UTF-16LE";
  if (nuls[1] == 0 && nuls[0] > sample.size() / 4) return "UTF-16BE";
  return std::nullopt;
}

void requireText(std::string_view bytes, std::string_view name) {
  if (const std::optional<std::string_view> encoding = wideEncodingOf(bytes)) {
    throw Failure(Fault::unsupported,
                  fmt::format("{} looks like {}, but has no BOM or is damaged. If that is its "
                              "encoding, name it as `charset` in .editorconfig.",
                              name, *encoding));
  }
  if (looksBinary(bytes)) {
    throw Failure(Fault::unsupported,
                  fmt::format("{} is a binary file of {} bytes. It can be moved or deleted, but "
                              "not read or edited as text.",
                              name, bytes.size()));
  }
}

SharedEnds::SharedEnds(std::string_view left, std::string_view right) {
  const size_t shorter = std::min(left.size(), right.size());
  while (head < shorter && left[head] == right[head]) ++head;
  while (!canCutAt(left, head) || !canCutAt(right, head)) --head;
  while (head + tail < shorter && left[left.size() - 1 - tail] == right[right.size() - 1 - tail]) {
    ++tail;
  }
  while (!canCutAt(left, left.size() - tail) || !canCutAt(right, right.size() - tail)) --tail;
}

}  // namespace lockstep::workspace
