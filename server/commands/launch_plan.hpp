#pragma once

#include <string>
#include <vector>

#include "sandbox/policy.hpp"
#include "sandbox/process.hpp"
#include "server/commands/buffer_copies.hpp"
#include "server/commands/stand_ins.hpp"
#include "server/events/permissions.hpp"
#include "server/index/sensitive_path.hpp"
#include "server/review/commands.hpp"
#include "workspace/paths/protected.hpp"

namespace lockstep::commands {

/// What a command may see and do with files that have unsaved changes.
enum class Unsaved {
  /// It sees the buffers, where the backend can show them.
  shown,
  /// It sees the disk, and cannot write those files.
  guarded,
  /// It will outlive any list of them.
  ignored,
};

struct LaunchRequest {
  /// Beyond the settings, with real paths.
  events::Permissions permissions;
  bool workspaceWritable = true;
  Unsaved unsaved = Unsaved::shown;
};

/// The world as one command gets it.
struct LaunchPlan {
  sandbox::Policy policy;
  sandbox::Environment environment;
  /// The backend's, less what was granted.
  sandbox::Guarantees guarantees;

  workspace::ProtectedPaths guarded;
  /// What the `git` permission opens, whether or not the command has it.
  std::vector<Path> gitFolders;
  /// The workspace's part of `policy.hidden`.
  std::vector<index::SensitivePath> masks;
  /// Those of them that are opened while it runs. Null if there are none.
  StandIns::Opened openedMasks;
  /// Its home folder, as the host has it.
  Path privateHome;
  /// Where it finds the user's package caches, if the backend has mounted them.
  std::vector<Path> caches;
  /// The names of the user's variables that it does not get, since they hold secrets.
  std::vector<std::string> secretVariables;

  bool showsBuffers = false;
  std::vector<review::ShownBuffer> buffers;
  BufferCopyList copies;
  /// Every file with unsaved changes, and those of them that it sees as they are on disk.
  std::vector<Path> unsaved;
  std::vector<Path> seenOnDisk;
};

}  // namespace lockstep::commands
