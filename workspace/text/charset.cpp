#include "workspace/text/charset.hpp"

#include <fmt/format.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>

#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "workspace/text/decoding.hpp"

namespace lockstep::workspace {
namespace {

struct Conversion {
  std::string bytes;
  /// The input from the first character that could not be converted.
  std::string_view rest;
  bool whole = false;
};

/// iconv's own Shift-JIS reads a backslash as a yen sign. Editors and browsers mean CP932 by it.
std::string iconvName(const std::string& charset) {
  const std::string name = asciiLower(charset);
  return name == "shift_jis" || name == "shift-jis" || name == "sjis" ? "CP932" : charset;
}

Conversion convertBytes(std::string_view input, const std::string& from, const std::string& to) {
  Conversion result{.rest = input};
  iconv_t converter = ::iconv_open(iconvName(to).c_str(), iconvName(from).c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) return result;
  const ScopeExit close([&] { ::iconv_close(converter); });

  char* next = const_cast<char*>(input.data());
  size_t left = input.size();
  std::array<char, 16384> buffer{};
  while (!result.whole) {
    char* out = buffer.data();
    size_t room = buffer.size();
    // With no input it ends any shift sequence.
    const bool last = left == 0;
    const size_t inexact = ::iconv(converter, last ? nullptr : &next, &left, &out, &room);
    const bool full = inexact == static_cast<size_t>(-1) && errno == E2BIG;
    result.bytes.append(buffer.data(), buffer.size() - room);
    if (inexact != 0 && !full) break;
    result.whole = last;
  }
  result.rest = input.substr(input.size() - left);
  return result;
}

}  // namespace

std::string Decoded::markedCharset(std::string_view bytes) {
  using namespace std::string_view_literals;
  const bool marked = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF") ||
                      bytes.starts_with("\0\0\xFE\xFF"sv);
  return std::string(marked ? wideEncodingOf(bytes).value_or("") : "");
}

Decoded::Decoded(std::string_view bytes, const std::string& charset) : bytes_(bytes) {
  // After a slash come iconv's options, which drop or replace characters.
  if (charset.empty() || charset.find('/') != std::string::npos) return;
  Conversion decoded = convertBytes(bytes, charset, "UTF-8");
  if (!decoded.whole || convertBytes(decoded.bytes, "UTF-8", charset).bytes != bytes) return;
  charset_ = charset;
  text_ = std::move(decoded.bytes);
}

std::string Decoded::encode(std::string text, std::string_view name) const {
  if (charset_.empty()) return text;
  Conversion encoded = convertBytes(text, "UTF-8", charset_);
  if (encoded.whole) return std::move(encoded.bytes);
  const size_t length = encoded.rest.empty() ? 0 : utf8CharacterLength(encoded.rest);
  throw Failure(Fault::unsupported,
                fmt::format("{} is encoded as {}, which has no \"{}\". Use another character, or "
                            "an escape.",
                            name, charset_, encoded.rest.substr(0, length)));
}

}  // namespace lockstep::workspace
