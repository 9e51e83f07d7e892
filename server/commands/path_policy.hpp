#pragma once

#include <vector>

#include "sandbox/toolchains.hpp"
#include "server/commands/launch_plan.hpp"
#include "server/commands/services.hpp"

namespace lockstep::commands {

/// What is known of the workspace at launch.
struct WorkspaceFacts {
  const sandbox::Toolchains& toolchains;
  std::vector<index::SensitivePath> sensitive;
  /// `.git` entries below the roots' own.
  std::vector<Path> nestedGit;
  /// The working trees around the roots, which it may read.
  std::vector<Path> enclosing;
};

/// Whether the path would be sensitive wherever its folder was moved to.
bool isSensitiveByName(const Services& services, const Path& path);

/// The part of a view that follows from the settings, the grants and the disk: its `policy` but for
/// unsaved buffers, `guarded`, `gitFolders` and `masks`.
LaunchPlan planOfDisk(const Services& services, const LaunchRequest& request,
                      const WorkspaceFacts& around);

}  // namespace lockstep::commands
