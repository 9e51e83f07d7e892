#pragma once

#include <optional>
#include <vector>

#include "base/files.hpp"

namespace lockstep::workspace {

/// Where a working tree's git data is. Every path is real.
struct GitLayout {
  /// The folder that holds `.git`: the folder asked about, or one above it.
  Path workTree;
  /// `.git` itself, or where it points in a linked worktree or a submodule.
  Path gitDir;
  /// Objects, refs and configuration. It differs from `gitDir` only in a linked worktree.
  Path commonDir;
  /// Every folder that hooks may run from: `hooks`, and each `core.hooksPath`. They need not exist.
  std::vector<Path> hookFolders;
  /// The files that the configuration includes, which may lie in the working tree.
  std::vector<Path> includedConfigs;
  /// The user's own ignore file.
  std::optional<Path> excludesFile;
};

/// Reads a few small files and runs nothing. A `.git` file counts only if it points at a real git
/// directory, and that of a linked worktree must point back, so a repository cannot use one to
/// have another folder opened for it.
std::optional<GitLayout> findGitLayout(const Path& folder);

}  // namespace lockstep::workspace
