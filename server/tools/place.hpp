#pragma once

#include <string>
#include <vector>

#include "server/call/tool.hpp"
#include "workspace/paths/roots.hpp"

namespace lockstep::tools {

/// A file or folder that a tool may look at.
struct Place : workspace::RootedPath {
  /// It is not part of the workspace, so it cannot be patched.
  bool outside = false;
  /// The real paths below it that must be passed over.
  std::vector<Path> hidden;
};

/// Finds a path in the workspace, among the session's output files, or wherever else a command with
/// no further permissions could read it. Throws `outsideWorkspace` or `sensitivePath`.
Task<Place> findPlace(const call::Call& call, std::string path);

}  // namespace lockstep::tools
