#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sandbox/backend.hpp"
#include "sandbox/control_group.hpp"
#include "server/config/settings.hpp"
#include "server/events/sandbox.hpp"

namespace lockstep::commands {

/// What commands are held to: `sandbox.limits`, as far as this machine can enforce them.
struct Limits {
  events::SandboxLimits enforced;
  std::optional<Path> controlGroups;
  /// Names the limits that the settings have and that are not enforced, if any.
  std::string shortfall;

  /// The size of `/tmp` and of `/dev/shm`. Both take memory, so by default a quarter of that.
  static int64_t temporaryMb(const config::SandboxLimits& wanted);
  static Limits find(const config::SandboxLimits& wanted, bool boundsTemporary, bool inContainer);
};

/// Holds one command to the limits, and says which it met.
class LimitWatch {
 public:
  /// The limits and the box must outlive it.
  LimitWatch(const Limits& limits, const sandbox::Box& box, sandbox::Command& command);

  /// For the model.
  std::vector<std::string> notes(std::string_view output) const;

 private:
  const Limits& limits_;
  const sandbox::Box& box_;
  std::optional<sandbox::ControlGroup> group_;
};

}  // namespace lockstep::commands
