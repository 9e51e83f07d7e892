#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"

namespace lockstep::workspace {

/// The ignore rules in force in one folder: each `.gitignore` and `.ignore` on the way down to it,
/// and in a repository also `info/exclude` and the user's own file. `.git` is always ignored. They
/// work without git, and know nothing of its index. Cheap to copy, and safe on any thread.
class IgnoreRules {
 public:
  /// For a root. Files above it count, up to the top of its repository.
  static IgnoreRules forRoot(const Path& root);

  /// The rules of the subfolder `name`, whose ignore files this reads.
  IgnoreRules enter(std::string_view name) const;
  /// The same, for a caller that has listed the subfolder and seen no `isIgnoreFile` in it.
  IgnoreRules enterPlain(std::string_view name) const;

  /// Whether an entry of this folder is ignored.
  bool ignores(std::string_view name, bool isFolder) const;
  /// Whether a path below this folder is ignored, or lies in a folder that is. It reads the ignore
  /// files on the way, so keep the rules of `enter` to ask about many.
  bool ignoresPath(std::string_view relative, bool isFolder) const;

  static bool isIgnoreFile(std::string_view name);

 private:
  struct Layer;

  void load(const std::optional<std::string>& text);
  void loadFolder();

  /// Absolute, and ends in a slash.
  std::string folder_;
  std::shared_ptr<const Layer> innermost_;
};

}  // namespace lockstep::workspace
