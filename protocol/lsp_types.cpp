#include "protocol/lsp_types.hpp"

#include <fmt/core.h>

#include <charconv>

#include "base/text.hpp"

namespace lockstep::protocol {
namespace {

std::string percentDecoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view digits = text.substr(at + 1, 2);
    unsigned char byte = 0;
    if (text[at] == '%' && digits.size() == 2 &&
        std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr ==
            digits.data() + digits.size()) {
      decoded += static_cast<char>(byte);
      at += 2;
    } else {
      decoded += text[at];
    }
  }
  return decoded;
}

}  // namespace

std::optional<Path> pathOfUri(std::string_view uri) {
  constexpr std::string_view scheme = "file:";
  if (asciiLower(uri.substr(0, scheme.size())) != scheme) return std::nullopt;
  uri.remove_prefix(scheme.size());
  if (uri.starts_with("//")) {
    const std::string_view host = uri.substr(2, uri.find('/', 2) - 2);
    if (!host.empty() && asciiLower(host) != "localhost") return std::nullopt;
    uri.remove_prefix(2 + host.size());
  }
  std::string path = percentDecoded(uri);
  if (!path.starts_with('/') || path.find('\0') != std::string::npos) return std::nullopt;
  return Path(std::move(path));
}

std::string uriOfPath(const Path& path) {
  std::string uri = "file://";
  for (const char c : path.native()) {
    const bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
                       std::string_view("/-._~").find(c) != std::string_view::npos;
    uri += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return uri;
}

}  // namespace lockstep::protocol
