#include "sandbox/network/upstream.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "base/url.hpp"
#include "sandbox/network/egress_request.hpp"

namespace lockstep::sandbox {
namespace {

std::string_view firstSet(const Environment& user, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const auto found = user.find(name);
    if (found != user.end() && !found->second.empty()) return found->second;
  }
  return {};
}

bool isExempt(std::string_view noProxy, const Endpoint& target) {
  for (std::string_view entry : split(noProxy, ',')) {
    entry = trim(entry);
    if (entry == "*") return true;
    entry.remove_prefix(std::min(entry.find_first_not_of("*."), entry.size()));
    const std::optional<Endpoint> exempt = Endpoint::parse(entry);
    if (exempt &&
        (exempt->covers(target) || Endpoint{"*." + exempt->host, exempt->port}.covers(target))) {
      return true;
    }
  }
  return false;
}

}  // namespace

std::optional<Upstream> Upstream::find(const Environment& user, const Endpoint& target,
                                       bool tunnel) {
  constexpr uint16_t defaultPort = 80;
  const std::string_view setting =
      tunnel ? firstSet(user, {"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"})
             : firstSet(user, {"http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"});
  if (setting.empty() || isExempt(firstSet(user, {"no_proxy", "NO_PROXY"}), target))
    return std::nullopt;
  const Url url = Url::parse(setting, Url::Syntax::rawPassword);
  const std::optional<Endpoint> endpoint = Endpoint::parse(url.hostAndPort);
  if (url.scheme.value_or("http") != "http" || !endpoint) {
    throw Failure(Fault::unsupported,
                  "The user's own proxy is not an http://host:port one, which is all that Lockstep "
                  "can chain to. List the host in NO_PROXY, or ask for `network: true`.");
  }
  Upstream upstream{{endpoint->host, endpoint->port != 0 ? endpoint->port : defaultPort}};
  if (url.userInfo) {
    upstream.authorization = fmt::format("Proxy-Authorization: {}\r\n",
                                         basicAuthorization(percentDecoded(*url.userInfo)));
  }
  return upstream;
}

}  // namespace lockstep::sandbox
