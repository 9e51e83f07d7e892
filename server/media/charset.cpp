#include "server/media/charset.hpp"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/scope_exit.hpp"
#include "base/text.hpp"

namespace lockstep::media {
namespace {

std::string charsetNamedIn(std::string_view text) {
  constexpr std::string_view key = "charset=";
  const std::string lower = asciiLower(text);
  const size_t found = lower.find(key);
  if (found == std::string::npos) return {};
  const size_t start = std::min(lower.find_first_not_of("\"' ", found + key.size()), lower.size());
  return lower.substr(
      start, lower.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-", start) - start);
}

/// Only the web's common encodings, so that a page cannot choose among all of iconv's modules.
bool isCommonCharset(std::string_view name) {
  constexpr std::array<std::string_view, 10> patterns = {
      "windows-125?", "iso-8859-*", "koi8-?", "shift_jis", "euc-jp",
      "euc-kr",       "gb18030",    "gbk",    "big5",      "utf-16?e"};
  return std::ranges::any_of(patterns, [&](auto one) { return matchesWildcard(one, name); });
}

std::string charsetOf(std::string_view bytes, std::string_view contentType) {
  constexpr size_t bytesSearched = 1024;
  if (bytes.starts_with(utf8Bom)) return "utf-8";
  if (bytes.starts_with("\xff\xfe")) return "utf-16le";
  if (bytes.starts_with("\xfe\xff")) return "utf-16be";
  std::string name = charsetNamedIn(contentType);
  if (name.empty() && contentType.find("html") != std::string_view::npos)
    name = charsetNamedIn(bytes.substr(0, bytesSearched));
  // As browsers read these.
  if (name == "gb2312") return "gbk";
  if (name == "iso-8859-1" || name == "latin1" || (name.empty() && !isValidUtf8(bytes)))
    return "windows-1252";
  return name;
}

std::string fromCharset(std::string_view bytes, const std::string& charset) {
  iconv_t converter = ::iconv_open("UTF-8", charset.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) return toValidUtf8(bytes);
  const ScopeExit close([&] { ::iconv_close(converter); });
  std::string input(bytes);
  char* from = input.data();
  size_t left = input.size();
  std::string text;
  std::array<char, 4096> buffer{};
  while (left > 0) {
    char* to = buffer.data();
    size_t room = buffer.size();
    const bool stuck =
        ::iconv(converter, &from, &left, &to, &room) == static_cast<size_t>(-1) && errno != E2BIG;
    text.append(buffer.data(), to);
    if (!stuck || left == 0) continue;
    text += replacementCharacter;
    ++from;
    --left;
  }
  return text;
}

}  // namespace

std::string decodeBody(std::string_view bytes, std::string_view contentType) {
  const std::string charset = charsetOf(bytes, contentType);
  std::string text = isCommonCharset(charset) ? fromCharset(bytes, charset) : toValidUtf8(bytes);
  if (text.starts_with(utf8Bom)) text.erase(0, utf8Bom.size());
  return text;
}

}  // namespace lockstep::media
