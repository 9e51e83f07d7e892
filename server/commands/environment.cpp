#include "server/commands/environment.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "server/secrets/values.hpp"

namespace lockstep::commands {
namespace {

// All of these match a name in lower case.
constexpr auto agentNames = std::to_array<std::string_view>(
    {"*_sock", "*_socket", "ssh_agent_pid", "gpg_agent_info", "gpg_tty", "*askpass*", "dbus_*",
     "display", "wayland_display", "xauthority", "docker_host", "krb5ccname", "nvim",
     "nvim_listen_address", "vscode_*", "tmux", "emacs_socket_name", "lockstep_*", "git_config*"});

/// Places that a command cannot write. Without these, programs use the private home and /tmp.
constexpr auto placeNames = std::to_array<std::string_view>({"xdg_*_home",
                                                             "xdg_runtime_dir",
                                                             "tmp",
                                                             "temp",
                                                             "tmpdir",
                                                             "tmpprefix",
                                                             "oldpwd",
                                                             "pwd",
                                                             "cargo_home",
                                                             "cargo_target_dir",
                                                             "gocache",
                                                             "gomodcache",
                                                             "gopath",
                                                             "ccache_dir",
                                                             "sccache_dir",
                                                             "npm_config_cache",
                                                             "yarn_cache_folder",
                                                             "pip_cache_dir",
                                                             "uv_cache_dir",
                                                             "gradle_user_home"});

constexpr auto unattended =
    std::to_array<std::pair<const char*, const char*>>({{"PAGER", "cat"},
                                                        {"GIT_PAGER", "cat"},
                                                        {"MANPAGER", "cat"},
                                                        {"EDITOR", "false"},
                                                        {"VISUAL", "false"},
                                                        {"GIT_EDITOR", "false"},
                                                        {"GIT_TERMINAL_PROMPT", "0"},
                                                        {"GIT_OPTIONAL_LOCKS", "0"},
                                                        {"TERM", "dumb"}});

bool holdsSecret(const std::string& name, const std::string& value) {
  // A learned value may also be part of a path, which must not cost commands their `PATH`.
  const bool holdsToken = secrets::Redactor().redacted(value) != value;
  return secrets::isSecretName(name) || holdsToken || !secrets::credentialsIn(value).empty();
}

}  // namespace

sandbox::Environment commandEnvironment(sandbox::Environment given, const EnvironmentRules& rules,
                                        const secrets::Redactor& redactor) {
  std::erase_if(given, [&](const auto& variable) {
    const auto& [name, value] = variable;
    if (std::ranges::find(rules.providerKeys, name) != rules.providerKeys.end() ||
        redactor.keysOnly().redacted(value) != value) {
      return true;
    }
    if (matchesAny(rules.passed, name)) return false;
    const std::string lower = asciiLower(name);
    return matchesAny(agentNames, lower) || matchesAny(placeNames, lower) ||
           holdsSecret(name, value);
  });
  for (const auto& [name, value] : unattended) {
    if (!given.contains(name) || !matchesAny(rules.passed, name)) given[name] = value;
  }
  return given;
}

std::vector<std::string> droppedSecretNames(const sandbox::Environment& given,
                                            const sandbox::Environment& kept) {
  std::vector<std::string> names;
  for (const auto& [name, value] : given) {
    if (!kept.contains(name) && holdsSecret(name, value)) names.push_back(name);
  }
  return names;
}

std::vector<std::string> secretsInEnvironment(const sandbox::Environment& given) {
  std::vector<std::string> values;
  for (const auto& [name, value] : given) {
    const std::vector<std::string> found = secrets::valuesInVariable(name, value);
    values.insert(values.end(), found.begin(), found.end());
  }
  return values;
}

}  // namespace lockstep::commands
