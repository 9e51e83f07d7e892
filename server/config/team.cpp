#include "server/config/team.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "server/http/url.hpp"

namespace lockstep::config {
namespace {

struct HostAndPort {
  std::string host;
  std::string port;
};

HostAndPort splitHost(std::string_view text) {
  const size_t colon = text.rfind(':');
  const bool hasPort = colon != std::string_view::npos &&
                       (text.starts_with('[') ? text[colon - 1] == ']' : text.find(':') == colon);
  HostAndPort parts{asciiLower(hasPort ? text.substr(0, colon) : text),
                    std::string(hasPort ? text.substr(colon + 1) : "")};
  if (parts.host.ends_with('.')) parts.host.pop_back();
  return parts;
}

bool hostCovers(const HostAndPort& allowed, const HostAndPort& wanted) {
  if (!allowed.port.empty() && allowed.port != wanted.port) return false;
  if (!allowed.host.starts_with("*.")) return allowed.host == wanted.host;
  return wanted.host.ends_with(std::string_view(allowed.host).substr(1));
}

std::string_view withoutLastSlashes(std::string_view url) {
  while (url.ends_with('/')) url.remove_suffix(1);
  return url;
}

[[noreturn]] void refuseChoice(const TeamPolicy& team, std::string_view what,
                               const std::vector<std::string>& allowed) {
  throw Failure(
      Fault::denied,
      fmt::format("{} It allows {}.", teamRefusal(team, fmt::format("does not allow {}", what)),
                  allowed.empty() ? "none" : join(allowed, ", ")));
}

}  // namespace

std::string teamRefusal(const TeamPolicy& team, std::string_view forbids) {
  return fmt::format("The team policy in {} {}.", team.file.string(), forbids);
}

Mode capMode(const TeamPolicy& team, Mode mode) {
  if (!team.modes) return mode;
  for (const Mode candidate : {Mode::automatic, Mode::ask}) {
    const auto listed = std::find(team.modes->begin(), team.modes->end(), modeName(candidate));
    if (candidate >= mode && listed != team.modes->end()) return candidate;
  }
  return Mode::plan;
}

bool allowsHost(const TeamPolicy& team, std::string_view host) {
  if (!team.hosts) return true;
  const HostAndPort wanted = splitHost(host);
  // Others might read such a name as ending earlier than we do.
  if (wanted.host.find_first_of("/\\@#?%, \t\r\n") != std::string::npos) return false;
  return std::any_of(team.hosts->begin(), team.hosts->end(), [&](const std::string& allowed) {
    return hostCovers(splitHost(allowed), wanted);
  });
}

void requireMode(const TeamPolicy& team, Mode mode) {
  if (!team.modes || capMode(team, mode) == mode) return;
  refuseChoice(team, fmt::format("{} mode", modeName(mode)), *team.modes);
}

void requireUrl(const TeamPolicy& team, std::string_view url) {
  std::string host(http::authorityOf(url));
  if (splitHost(host).port.empty()) {
    if (url.starts_with("https:")) host += ":443";
    if (url.starts_with("http:")) host += ":80";
    if (url.starts_with("ssh:")) host += ":22";
  }
  if (team.hosts && !allowsHost(team, host)) refuseChoice(team, "the host " + host, *team.hosts);
}

void requireProvider(const TeamPolicy& team, const std::string& name, std::string_view baseUrl,
                     std::string_view presetUrl) {
  if (!team.providers) return;
  for (const std::string& allowed : *team.providers) {
    if (withoutLastSlashes(allowed) == withoutLastSlashes(baseUrl)) return;
    // Otherwise anyone could give an allowed name to another address.
    if (allowed == name && (presetUrl.empty() || presetUrl == baseUrl)) return;
  }
  refuseChoice(team, fmt::format("the provider \"{}\" at {}", name, http::authorityOf(baseUrl)),
               *team.providers);
}

}  // namespace lockstep::config
