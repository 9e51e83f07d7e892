#pragma once

#include <optional>
#include <vector>

#include "sandbox/layout.hpp"
#include "workspace/paths/roots.hpp"

namespace lockstep::commands {

/// Where a path that a command can read really lies. A command's /tmp, say, is a folder of its box.
struct ReadablePlace {
  /// Its `name` is the path that a command would use, with the links followed.
  workspace::RootedPath path;
  /// The real paths below it that a command is not shown.
  std::vector<Path> hidden;
};

/// Follows an absolute path through a sandbox's regions, links included, as a command would.
/// Nothing if a command would find nothing of its own or of the host's there. Throws
/// `sensitivePath` for what the sandbox hides.
std::optional<ReadablePlace> findReadable(const std::vector<sandbox::Region>& regions,
                                          const Path& path);

}  // namespace lockstep::commands
