#include "base/url.hpp"

#include <charconv>

#include "base/text.hpp"

namespace lockstep {

Url Url::parse(std::string_view text, Syntax syntax) {
  constexpr std::string_view separator = "://";
  Url url;
  if (const size_t end = text.find(separator); end != std::string_view::npos) {
    url.scheme = text.substr(0, end);
    text.remove_prefix(end + separator.size());
  }
  const std::string_view authority =
      text.substr(0, text.find_first_of(syntax == Syntax::standard ? "/?#" : "/"));
  const size_t at = authority.rfind('@');
  if (at != std::string_view::npos) url.userInfo = authority.substr(0, at);
  url.hostAndPort = authority.substr(at + 1);
  url.rest = text.substr(authority.size());
  return url;
}

bool Url::isLoopback() const {
  if (hostAndPort.starts_with("[::1]")) return true;
  const std::string host = asciiLower(hostAndPort.substr(0, hostAndPort.find(':')));
  const bool numeric = host.find_first_not_of("0123456789.") == std::string::npos;
  return host == "localhost" || host.ends_with(".localhost") ||
         (numeric && host.starts_with("127."));
}

std::string percentDecoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view digits = text.substr(at + 1, 2);
    const char* end = digits.data() + digits.size();
    unsigned char byte = 0;
    if (text[at] == '%' && digits.size() == 2 &&
        std::from_chars(digits.data(), end, byte, 16).ptr == end) {
      decoded += static_cast<char>(byte);
      at += 2;
    } else {
      decoded += text[at];
    }
  }
  return decoded;
}

std::string withUrlEscapes(std::string_view text) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte == ' ' || byte >= 0x80U) {
      escaped += {'%', digits[byte >> 4U], digits[byte & 0xFU]};
    } else {
      escaped += c;
    }
  }
  return escaped;
}

}  // namespace lockstep
