#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sandbox/policy.hpp"
#include "server/commands/limits.hpp"
#include "server/config/check.hpp"
#include "server/events/sandbox.hpp"

namespace lockstep::commands {

/// The sandbox in force, as a real launch found it.
struct Status {
  bool available = false;
  /// If none is available, the first that was tried.
  std::string backend;
  sandbox::Guarantees guarantees;
  /// Why it is not available, why a preferred backend was passed over, and what is not enforced.
  std::string reason;
  std::string fix;
  /// Why commands must ask, if the sandbox is too weak to run them unasked.
  std::optional<std::string> gap;
  /// What to show the user: the sandbox is off, or is not the first choice.
  std::optional<std::string> warning;
  Limits limits;
  /// As in `sandbox::Probe`.
  bool passedTrial = false;

  bool unconfined() const { return backend == "none"; }

  /// For `sandbox/status` and the log.
  events::SandboxStatus report() const;
  /// For `lockstep doctor`.
  std::vector<config::Check> checks() const;
};

}  // namespace lockstep::commands
