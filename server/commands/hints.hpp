#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/commands/launch_plan.hpp"
#include "workspace/paths/roots.hpp"

namespace lockstep::commands {

/// A guess that the sandbox made a command fail.
struct Hint {
  std::string text;
  /// What to ask for.
  events::Permissions permissions;
};

struct Attempt {
  const LaunchPlan& plan;
  const workspace::Roots& roots;
  std::string_view command;
  Path cwd;
  std::string_view output;
  bool failed = false;
  /// Never suggested.
  std::vector<Path> offLimits;
};

/// Looks for the system's own error texts, and checks the paths beside them against the policy, so
/// that an ordinary failure gets no hint.
std::optional<Hint> explain(const Attempt& attempt);

/// For what the proxy has refused, which is known and so comes before any guess.
Hint explainRefusal(std::vector<std::string> hosts);

}  // namespace lockstep::commands
