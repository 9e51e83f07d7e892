#include "workspace/text/unicode.hpp"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/dynamic_library.hpp"
#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "workspace/text/decoding.hpp"
#include "workspace/text/diff.hpp"

namespace lockstep::workspace {
namespace {

struct Utf8proc : DynamicLibrary {
  Utf8proc()
      : DynamicLibrary(
            {"libutf8proc.so.3", "libutf8proc.so.2", LOCKSTEP_UTF8PROC_FOLDER "/libutf8proc.dylib"},
            "utf8proc") {}

  LOCKSTEP_LIBRARY_FUNCTION(map, utf8proc_map);
  LOCKSTEP_LIBRARY_FUNCTION(iterate, utf8proc_iterate);
  LOCKSTEP_LIBRARY_FUNCTION(width, utf8proc_charwidth);
};

const Utf8proc* utf8procIfInstalled() {
  static const Utf8proc* const library = []() -> const Utf8proc* {
    try {
      return &loaded<Utf8proc>();
    } catch (const Failure&) {
      return nullptr;
    }
  }();
  return library;
}

std::string normalised(std::string_view text, utf8proc_option_t form) {
  const Utf8proc* library = isAscii(text) ? nullptr : utf8procIfInstalled();
  if (library == nullptr) return std::string(text);
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t size =
      library->map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                   static_cast<utf8proc_ssize_t>(text.size()), &result, form);
  const ScopeExit release([&] { std::free(result); });
  if (size < 0) return std::string(text);
  return {reinterpret_cast<const char*>(result), static_cast<size_t>(size)};
}

}  // namespace

size_t columnsOf(std::string_view text) {
  size_t columns = 0;
  while (!text.empty()) {
    const size_t length = std::max<size_t>(utf8CharacterLength(text), 1);
    const Utf8proc* library = length == 1 ? nullptr : utf8procIfInstalled();
    utf8proc_int32_t point = 0;
    if (library != nullptr) {
      library->iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                       static_cast<utf8proc_ssize_t>(length), &point);
    }
    columns += library == nullptr ? 1 : static_cast<size_t>(library->width(point));
    text.remove_prefix(length);
  }
  return columns;
}

std::string decomposed(std::string_view text) { return normalised(text, UTF8PROC_DECOMPOSE); }

std::string caseFolded(std::string_view name) {
  constexpr auto folding = static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | UTF8PROC_CASEFOLD);
  return normalised(asciiLower(name), folding);
}

std::vector<std::string_view> findEquivalents(std::string_view text, std::string_view wanted) {
  std::vector<std::string_view> found;
  if (isAscii(wanted) || isAscii(text)) return found;
  const std::string sought = decomposed(wanted);
  std::string all;
  for (const std::string_view line : splitLines(text)) all += decomposed(line);

  // The same place in both. Decomposing a text is as long as decomposing each character.
  size_t inText = 0;
  size_t inAll = 0;
  const auto advanceTo = [&](size_t offset) {
    while (inAll < offset && inText < text.size()) {
      const size_t length = std::max<size_t>(utf8CharacterLength(text.substr(inText)), 1);
      inAll += length == 1 ? 1 : decomposed(text.substr(inText, length)).size();
      inText += length;
    }
    return inText;
  };
  while (inAll < all.size() && inText < text.size()) {
    const void* hit =
        ::memmem(all.data() + inAll, all.size() - inAll, sought.data(), sought.size());
    if (hit == nullptr) break;
    const auto offset = static_cast<size_t>(static_cast<const char*>(hit) - all.data());
    const size_t start = advanceTo(offset);
    const std::string_view part = text.substr(start, advanceTo(offset + sought.size()) - start);
    if (decomposed(part) == sought) found.push_back(part);
  }
  return found;
}

std::string inFormOf(std::string_view sample, std::string_view text) {
  const bool composed = isAscii(text) || normalised(sample, UTF8PROC_COMPOSE) == sample;
  return normalised(text, composed ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE);
}

std::string respelled(std::string_view text, std::string_view quoted, std::string_view found) {
  const Lines lines = splitLines(text);
  const Lines foundLines = splitLines(found);
  std::string result;
  size_t next = 0;
  for (const auto& [before, after] : diffLines(splitLines(quoted), lines)) {
    result += joined(foundLines, next, before.start);
    result += inFormOf(found, joined(lines, after.start, after.end()));
    next = before.end();
  }
  return result.append(joined(foundLines, next, foundLines.size()));
}

std::string codePointName(std::string_view text) {
  const size_t length = utf8CharacterLength(text);
  uint32_t code = static_cast<unsigned char>(text.front());
  if (length > 1) code &= 0x7FU >> length;
  for (size_t at = 1; at < length; ++at) {
    code = (code << 6U) | (static_cast<unsigned char>(text[at]) & 0x3FU);
  }
  return fmt::format("U+{:04X}", code);
}

}  // namespace lockstep::workspace
