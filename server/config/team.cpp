#include "server/config/team.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "base/url.hpp"
#include "sandbox/network/hosts.hpp"

namespace lockstep::config {
namespace {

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
  // Read as the egress proxy reads it, which is what enforces a list.
  const std::optional<sandbox::Endpoint> wanted = sandbox::Endpoint::parsePattern(host);
  return wanted &&
         std::any_of(team.hosts->begin(), team.hosts->end(), [&](const std::string& text) {
           const std::optional<sandbox::Endpoint> allowed = sandbox::Endpoint::parsePattern(text);
           return allowed && allowed->covers(*wanted);
         });
}

bool allowsTarget(const TeamPolicy& team, std::string_view place) {
  return !team.targets || std::ranges::count(*team.targets, place) > 0;
}

void requireMode(const TeamPolicy& team, Mode mode) {
  if (!team.modes || capMode(team, mode) == mode) return;
  refuseChoice(team, fmt::format("{} mode", modeName(mode)), *team.modes);
}

void requireVia(const TeamPolicy& team, std::string_view command) {
  if (team.targets && !allowsTarget(team, command))
    refuseChoice(team, fmt::format("a workspace behind `{}`", command), *team.targets);
}

void requireUrl(const TeamPolicy& team, std::string_view url) {
  const Url parts = Url::parse(url);
  std::string host(parts.hostAndPort);
  if (sandbox::Endpoint::parse(host).value_or(sandbox::Endpoint()).port == 0) {
    if (parts.scheme == "https") host += ":443";
    if (parts.scheme == "http") host += ":80";
    if (parts.scheme == "ssh") host += ":22";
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
  refuseChoice(team,
               fmt::format("the provider \"{}\" at {}", name, Url::parse(baseUrl).hostAndPort),
               *team.providers);
}

}  // namespace lockstep::config
