#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/targets/target.hpp"

/// What is sent to Kubernetes, and what its answers mean.
namespace lockstep::targets {

/// A Job and its pod have this label, whose value is the Job's name.
inline constexpr std::string_view jobLabel = "lockstep-job";

/// One locked-down pod, which ends once the command of `holdingPrefix` has.
Json jobManifest(const Target& target, const std::string& name);
/// Words to put before a command in the pod, so that the pod lasts as long as that does.
std::vector<std::string> holdingPrefix();

struct PodState {
  enum class Phase { missing, overQuota, pending, starting, running, ended, failed };

  Phase phase = Phase::missing;
  /// A sentence for the user. Empty if there is nothing to tell.
  std::string message;
};

PodState stateOfPod(const Json& pod, const Cluster& cluster);
/// For a Job that has no pod, from the Job and its `FailedCreate` events.
PodState stateOfJob(const Json& job, const Json& events);

}  // namespace lockstep::targets
