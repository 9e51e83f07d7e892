#pragma once

#include <string>
#include <vector>

#include "sandbox/backend.hpp"

/// Linux only.
namespace lockstep::sandbox {

/// The options that have bubblewrap build a command's view of the file system.
struct Mounts {
  std::vector<std::string> arguments;
  /// The arguments name these by number, from `Supervision::firstWrapperFd` on.
  std::vector<Fd> descriptors;
};

/// Also makes the mount points that lie in the box's own folders, and never any other.
/// `canBindDescriptors` is whether this bubblewrap has `--bind-fd`.
Mounts prepareMounts(const Policy& policy, const Host& host, const BoxOptions& options,
                     bool canBindDescriptors);

}  // namespace lockstep::sandbox
