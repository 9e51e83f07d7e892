#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/review/net_change.hpp"

namespace lockstep::review {

struct PatchOptions {
  /// The folder that the patch names its files from: the first root, or one above it.
  Path base;
  /// Only this file or folder, as an absolute path.
  std::optional<Path> only;
  /// For a reader and not for git, so that text in other encodings is shown in UTF-8.
  bool readable = false;
};

struct GitPatch {
  std::string text;
  /// The files whose change is only named, in a comment.
  std::vector<std::string> leftOut;
};

/// The net changes as a patch that `git apply` takes, with a header for each file. It blocks.
GitPatch gitPatchOf(const ChangesByPath& changes, checkpoints::Store& store,
                    const workspace::Roots& roots, const PatchOptions& options);

}  // namespace lockstep::review
