#pragma once

#include <optional>
#include <string>

#include "server/policy/rules.hpp"

namespace lockstep::policy {

/// Why the team policy forbids these permissions, if it does.
std::optional<std::string> teamObjection(const config::TeamPolicy& team,
                                         const events::Permissions& wanted);

/// A denial that no rule, grant or approval lifts, or nothing.
std::optional<Verdict> teamVerdict(const config::TeamPolicy& team, const std::string& tool,
                                   const Intent& intent);

}  // namespace lockstep::policy
