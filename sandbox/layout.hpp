#pragma once

#include <optional>
#include <vector>

#include "sandbox/policy.hpp"

namespace lockstep::sandbox {

/// One rule of a command's view of the file system. Of two for one path, the later kind decides.
struct Region {
  enum class Kind {
    /// A folder of the box's own, `source`, stands here.
    replaced,
    /// Holds nothing but the way to deeper regions.
    scaffold,
    readable,
    writable,
    /// Readable, below something writable.
    guarded,
    /// The file `source` stands here.
    overlaid,
    hidden,
  };

  Kind kind;
  Path path;
  Path source;
  /// The index of the innermost region around it.
  std::optional<size_t> parent;
  /// A writable folder inside another, which is there only to keep it in place.
  bool anchor = false;
  /// For an overlay: whether its source can be written.
  bool writableSource = false;

  /// Whether it is a file with another standing in its place.
  bool hasStandIn() const {
    return kind == Kind::overlaid || (kind == Kind::hidden && source.native() != path.native());
  }
  bool showsHost() const {
    return kind == Kind::readable || kind == Kind::writable || kind == Kind::guarded;
  }
};

/// The policy and a backend's own regions as the fewest that mean the same, outermost first.
std::vector<Region> layOut(const Policy& policy, std::vector<Region> regions);

/// The folders that hold the system's programs, libraries and settings, as this machine has them.
struct SystemFolders {
  struct Link {
    Path path;
    Path target;
  };

  /// Real paths.
  std::vector<Path> folders;
  /// Such as /bin, where it leads to /usr/bin.
  std::vector<Link> links;
  /// Secrets among them that this user can read, which usually means root.
  std::vector<Path> secrets;

  static const SystemFolders& get();
  bool contain(const Path& path) const;
  /// With the name servers' file if the command has the host's network.
  std::vector<Region> regions(const Policy& policy) const;
};

}  // namespace lockstep::sandbox
