#include "protocol/lsp_types.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "base/url.hpp"

namespace lockstep::protocol {

std::optional<Path> pathOfUri(std::string_view uri) {
  constexpr std::string_view scheme = "file:";
  if (asciiLower(uri.substr(0, scheme.size())) != scheme) return std::nullopt;
  std::string_view encoded = uri.substr(scheme.size());
  if (encoded.starts_with("//")) {
    const Url url = Url::parse(uri);
    const bool local = url.hostAndPort.empty() || asciiLower(url.hostAndPort) == "localhost";
    if (url.userInfo || !local) return std::nullopt;
    encoded = url.rest;
  }
  std::string path = percentDecoded(encoded);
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
