#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/config/settings.hpp"
#include "server/policy/intent.hpp"

namespace lockstep::policy {

struct Verdict {
  config::Decision decision = config::Decision::allow;
  std::string reason;
  /// If it asks: the grants that would spare the question next time. Empty if none can.
  std::vector<std::string> grants;
  /// Whether those may also be kept for good.
  bool lasting = false;
};

/// What the user's rules say of a call, if anything. A deny or ask rule needs to match one of its
/// commands or paths; allow rules need to match them all.
std::optional<Verdict> applyRules(const std::vector<config::Rule>& rules, const std::string& tool,
                                  const Intent& intent);

}  // namespace lockstep::policy
