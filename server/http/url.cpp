#include "server/http/url.hpp"

#include <string>

#include "base/text.hpp"

namespace lockstep::http {

std::string_view authorityOf(std::string_view url) {
  if (const size_t scheme = url.find("://"); scheme != std::string_view::npos) {
    url.remove_prefix(scheme + 3);
  }
  url = url.substr(0, url.find_first_of("/?#"));
  return url.substr(url.rfind('@') + 1);
}

bool isLoopbackUrl(std::string_view url) {
  const std::string authority = asciiLower(authorityOf(url));
  if (authority.starts_with("[::1]")) return true;
  const std::string host = authority.substr(0, authority.find(':'));
  const bool numeric = host.find_first_not_of("0123456789.") == std::string::npos;
  return host == "localhost" || host.ends_with(".localhost") ||
         (numeric && host.starts_with("127."));
}

}  // namespace lockstep::http
