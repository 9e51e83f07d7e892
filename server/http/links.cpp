#include "server/http/links.hpp"

#include <memory>

#include "base/url.hpp"
#include "server/http/curl.hpp"

namespace lockstep::http {

std::optional<std::string> resolveLink(const std::string& base, const std::string& link) {
  const Curl& curl = loaded<Curl>();
  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl.urlInit(), curl.urlCleanup);
  const auto follow = [&](const std::string& text) {
    return text.empty() || curl.urlSet(url.get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK;
  };
  char* found = nullptr;
  if (!url || !follow(base) || !follow(withUrlEscapes(link)) ||
      curl.urlGet(url.get(), CURLUPART_URL, &found, 0) != CURLUE_OK) {
    return std::nullopt;
  }
  const std::unique_ptr<char, void (*)(void*)> owned(found, curl.release);
  if (!Url::parse(found).isHttp()) return std::nullopt;
  return found;
}

}  // namespace lockstep::http
