#include "sandbox/network/hosts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/failure.hpp"
#include "base/text.hpp"

namespace lockstep::sandbox {
namespace {

constexpr std::string_view anySubdomain = "*.";

bool isHostName(std::string_view name) {
  constexpr size_t longestName = 253;
  return !name.empty() && name.size() <= longestName && !name.starts_with('.') &&
         !name.ends_with('.') && name.find("..") == std::string_view::npos &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") ==
             std::string_view::npos;
}

}  // namespace

std::optional<Endpoint> Endpoint::parse(std::string_view text) {
  if (const auto bare = IpAddress::parse(text)) return Endpoint{bare->toString()};
  Endpoint endpoint;
  const size_t colon = text.rfind(':');
  if (colon != std::string_view::npos && !text.ends_with(']')) {
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data() + colon + 1, end, endpoint.port);
    if (error != std::errc() || stop != end || endpoint.port == 0) return std::nullopt;
    text = text.substr(0, colon);
  }
  if (text.starts_with('[') && text.ends_with(']')) {
    const std::optional<IpAddress> address = IpAddress::parse(text.substr(1, text.size() - 2));
    if (!address) return std::nullopt;
    endpoint.host = address->toString();
    return endpoint;
  }
  if (text.ends_with('.')) text.remove_suffix(1);
  endpoint.host = asciiLower(text);
  if (!isHostName(endpoint.host)) return std::nullopt;
  return endpoint;
}

std::optional<Endpoint> Endpoint::parsePattern(std::string_view text) {
  if (!text.starts_with(anySubdomain)) return parse(text);
  std::optional<Endpoint> parent = parse(text.substr(anySubdomain.size()));
  if (!parent || IpAddress::parse(parent->host)) return std::nullopt;
  parent->host.insert(0, anySubdomain);
  return parent;
}

std::string Endpoint::toString() const {
  const std::string name = host.find(':') == std::string::npos ? host : "[" + host + "]";
  return port == 0 ? name : fmt::format("{}:{}", name, port);
}

bool Endpoint::covers(const Endpoint& other) const {
  if (port != 0 && port != other.port) return false;
  if (!host.starts_with(anySubdomain)) return host == other.host;
  return other.host.ends_with(std::string_view(host).substr(1)) && !IpAddress::parse(other.host);
}

HostList::HostList(std::span<const std::string> patterns) {
  for (const std::string& text : patterns) {
    std::optional<Endpoint> pattern = Endpoint::parsePattern(text);
    if (!pattern) {
      throw Failure(Fault::invalidArguments,
                    fmt::format(R"("{}" in `network` is not a host. Write "example.com", )"
                                R"("example.com:443" or "*.example.com", with no scheme or path.)",
                                firstLine(text, 100)));
    }
    patterns_.push_back(std::move(*pattern));
  }
}

bool HostList::allows(const Endpoint& endpoint) const {
  return std::any_of(patterns_.begin(), patterns_.end(),
                     [&](const Endpoint& pattern) { return pattern.covers(endpoint); });
}

bool HostList::allowsAddress(const IpAddress& address, uint16_t port) const {
  return address.isPublic() || allows({address.toString(), port});
}

bool HostList::mentions(std::string_view host) const {
  return std::any_of(patterns_.begin(), patterns_.end(),
                     [&](const Endpoint& pattern) { return pattern.host == host; });
}

}  // namespace lockstep::sandbox
