#pragma once

#include "server/config/settings.hpp"
#include "server/policy/grants.hpp"
#include "server/policy/rules.hpp"

namespace lockstep::policy {

/// The grant of a session in a locked-down pod. What a weaker sandbox leaves open there is only a
/// throwaway copy with no secrets, so commands need not ask on that account.
inline constexpr std::string_view inThrowawayPod = "run commands in this throwaway pod";

/// Whether a call runs, asks or is refused. In order: the team's policy, deny rules, plan mode,
/// what must always ask, ask rules, and last the mode and permissions, which allow rules and grants
/// can answer for.
Verdict decide(const std::string& tool, const Intent& intent, config::Mode mode,
               const config::Settings& settings, const Grants& grants);

}  // namespace lockstep::policy
