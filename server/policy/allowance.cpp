#include "server/policy/allowance.hpp"

#include <fmt/format.h>

#include <charconv>

#include "base/failure.hpp"
#include "sandbox/network/hosts.hpp"
#include "server/config/decode.hpp"
#include "server/config/team.hpp"
#include "server/policy/team.hpp"
#include "workspace/paths/roots.hpp"

namespace lockstep::policy {
namespace {

[[noreturn]] void rejectAllowance(std::string_view permission, std::string_view why) {
  throw Failure(Fault::invalidArguments, fmt::format("--allow {}: {}", permission, why));
}

int allowedPort(std::string_view permission, std::string_view text) {
  uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), port);
  if (port == 0 || end != text.data() + text.size()) {
    rejectAllowance(permission, "a port is a number from 1 to 65535.");
  }
  return port;
}

events::Permissions parseAllowance(std::string_view permission, const config::Paths& paths,
                                   const Path& root) {
  if (permission == "git") return {.git = true};
  if (permission == "network") return {.hostNetwork = true};
  const size_t equals = permission.find('=');
  const std::string_view name = permission.substr(0, equals);
  const std::string value(equals == std::string_view::npos ? "" : permission.substr(equals + 1));
  events::Permissions given;
  if (!value.empty() && (name == "read" || name == "write")) {
    const Path path = workspace::realPath(config::resolveSettingPath(value, paths, root));
    std::error_code error;
    if (!exists(path, error)) rejectAllowance(permission, path.native() + " does not exist.");
    (name == "read" ? given.read : given.write).push_back(path);
  } else if (!value.empty() && name == "network") {
    given.hosts.push_back(value);
    const sandbox::HostList checked(given.hosts);
  } else if (name == "publish" || name == "hostPorts") {
    (name == "publish" ? given.publish : given.hostPorts).push_back(allowedPort(permission, value));
  } else {
    rejectAllowance(permission,
                    "use git, network, network=HOST, read=PATH, write=PATH, publish=PORT or "
                    "hostPorts=PORT.");
  }
  return given;
}

}  // namespace

void allowForRun(config::Settings& settings, const config::Paths& paths, const Path& root,
                 std::string_view permission) {
  const events::Permissions given = parseAllowance(permission, paths, root);
  if (const std::optional<std::string> objection = teamObjection(settings.team, given)) {
    throw Failure(Fault::denied, *objection);
  }
  if (given.git && !settings.team.unaskedGit) {
    throw Failure(Fault::denied, config::teamRefusal(settings.team, "has every use of `git` ask"));
  }
  settings.sources.allowances.emplace_back(permission);
  config::SandboxSettings& sandbox = settings.sandbox;
  sandbox.git = sandbox.git || given.git;
  sandbox.network.all = sandbox.network.all || given.hostNetwork;
  sandbox.network.hosts.insert(sandbox.network.hosts.end(), given.hosts.begin(), given.hosts.end());
  sandbox.read.insert(sandbox.read.end(), given.read.begin(), given.read.end());
  sandbox.write.insert(sandbox.write.end(), given.write.begin(), given.write.end());
  for (std::string& phrase : given.phrases()) sandbox.granted.push_back(std::move(phrase));
}

}  // namespace lockstep::policy
