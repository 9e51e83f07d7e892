#pragma once

#include <vector>

#include "workspace/paths/git_layout.hpp"
#include "workspace/paths/roots.hpp"

namespace lockstep::workspace {

/// The one list of paths that make the host run code later, for patches and commands alike.
struct ProtectedPaths {
  /// The repositories that the roots are in, without repeats.
  std::vector<GitLayout> repositories;
  /// Each root's `.git`, the git directories, hook folders and included configuration.
  std::vector<Path> git;
  /// `.lockstep`, `.vscode`, `.envrc` and the like at each root.
  std::vector<Path> settings;

  /// Looks at the disk, so find them again for each use. The paths are absolute and need not exist
  /// or lie in a root. One that is a link is listed along with its target.
  static ProtectedPaths find(const Roots& roots);

  /// Whether the real path is at or below one of them or a nested `.git`, in any letter case.
  bool covers(const Path& real) const;
};

}  // namespace lockstep::workspace
