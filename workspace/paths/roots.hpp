#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"

namespace lockstep::workspace {

/// A place in the workspace. When it was resolved, no folder on the way to it was a link.
struct RootedPath {
  /// The outermost root that holds it.
  Path root;
  /// Empty for the root itself.
  std::string relative;
  /// As results and events spell it: relative to the first root if it is in it, else absolute.
  std::string name;

  Path absolute() const { return relative.empty() ? root : root / relative; }
};

/// What to do if the last part of a path is a symbolic link.
enum class LastLink { follow, keep };

/// Where an absolute path leads once its links are followed, spelled as the disk has it. It need
/// not exist.
Path realPath(const Path& path, LastLink last = LastLink::follow);

/// The workspace's folders. A value: copy it to use it on another thread.
class Roots {
 public:
  Roots() = default;
  explicit Roots(const std::vector<Path>& folders);

  /// Real paths, without repeats.
  const std::vector<Path>& paths() const { return paths_; }

  /// Resolves a path that is relative to the first root, or absolute. Throws `outsideWorkspace` if
  /// it ends outside every root.
  RootedPath resolve(std::string_view path, LastLink last = LastLink::follow) const;
  /// Where a path is by its spelling: below the first root, or with `~/` in the home folder.
  Path absolute(std::string_view path) const;
  /// The same by spelling alone, for a path that is already real.
  std::optional<RootedPath> locate(const Path& real) const;
  /// The `name` of a real path; outside the workspace, the path itself.
  std::string nameOf(const Path& real) const;

 private:
  std::vector<Path> paths_;
};

}  // namespace lockstep::workspace
