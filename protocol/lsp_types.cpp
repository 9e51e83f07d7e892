#include "protocol/lsp_types.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "base/url.hpp"

namespace lockstep::protocol {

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
