#pragma once

#include <vector>

#include "sandbox/toolchains.hpp"
#include "server/commands/project.hpp"
#include "server/commands/view.hpp"

namespace lockstep::commands {

/// What is known of the workspace at launch.
struct Surroundings {
  const sandbox::Toolchains& toolchains;
  std::vector<review::SensitivePath> sensitive;
  /// `.git` entries below the roots' own.
  std::vector<Path> nestedGit;
};

/// Whether the path would be sensitive wherever its folder was moved to.
bool isSensitiveByName(const Project& project, const Path& path);

/// The part of a view that follows from the settings, the grants and the disk: its `policy` but for
/// unsaved buffers, `guarded`, `gitFolders` and `masks`.
View viewOfDisk(const Project& project, const ViewRequest& request, const Surroundings& around);

}  // namespace lockstep::commands
