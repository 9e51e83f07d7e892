#pragma once

#include <string>
#include <vector>

#include "protocol/json.hpp"
#include "sandbox/policy.hpp"
#include "server/cli/command.hpp"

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

  /// The result of `sandbox/status`.
  Json toJson() const;
  /// For `lockstep doctor`.
  std::vector<cli::Check> checks() const;
};

}  // namespace lockstep::commands
