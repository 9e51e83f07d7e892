#include "server/policy/team.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "server/config/team.hpp"

namespace lockstep::policy {

std::optional<std::string> teamObjection(const config::TeamPolicy& team,
                                         const events::Permissions& wanted) {
  if (!team.hosts) return std::nullopt;
  std::vector<std::string> refused = wanted.hosts;
  for (const int port : wanted.hostPorts) refused.push_back(fmt::format("localhost:{}", port));
  std::erase_if(refused, [&](const std::string& host) { return config::allowsHost(team, host); });
  if (wanted.hostNetwork) refused = {"the whole network"};
  if (refused.empty()) return std::nullopt;
  return fmt::format("{} It allows {}.",
                     config::teamRefusal(team, "does not allow " + join(refused, ", ")),
                     team.hosts->empty() ? "no hosts" : join(*team.hosts, ", "));
}

std::optional<Verdict> teamVerdict(const config::TeamPolicy& team, const std::string& tool,
                                   const Intent& intent) {
  if (std::optional<std::string> objection = teamObjection(team, intent.permissions)) {
    return Verdict{config::Decision::deny, std::move(*objection)};
  }
  const std::optional<Verdict> ruled = applyRules(team.denyRules, tool, intent);
  if (!ruled) return std::nullopt;
  // Where the user's own rules would ask, an approval could let through what the team forbids.
  const bool unclear = ruled->decision != config::Decision::deny;
  return Verdict{config::Decision::deny,
                 fmt::format("{} {}{}", config::teamRefusal(team, "forbids this"), ruled->reason,
                             unclear ? " Write it as plain commands." : "")};
}

}  // namespace lockstep::policy
