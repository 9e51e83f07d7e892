#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "workspace/disk/content.hpp"

namespace lockstep::drafts {

/// By path, relative to the root. No content means no file.
using Files = std::map<std::string, std::optional<workspace::Content>>;

/// One file, as the base has it and as it is now.
struct Difference {
  std::string path;
  std::optional<workspace::Content> base;
  std::optional<workspace::Content> now;
  /// Why one of the two cannot be had, as a clause. Neither is to be relied on then.
  std::optional<std::string> unreadable;
};

class Snapshot;

/// What a draft's changes are measured from: the tracked files as they were at its start, but for
/// those that it has caught up with since. Any process can read it, on one thread at a time.
class Base {
 public:
  explicit Base(const Path& draftFolder);
  Base(const Path& draftFolder, std::shared_ptr<Snapshot> start);

  /// Sorted. Leaves out what was not kept: sensitive files, and very large ones.
  std::vector<std::string> paths() const;
  /// With its mode. Throws if the file exists, but its content cannot be had.
  std::optional<workspace::Content> read(const std::string& path) const;

  /// Durable, and all or nothing.
  void move(const Files& files);
  std::vector<std::string> movedPaths() const;
  bool hasMoved(const std::string& path) const { return moved_.contains(path); }

 private:
  /// Where a moved file's bytes are.
  struct Piece {
    uint64_t offset = 0;
    uint64_t size = 0;
    uint32_t mode = 0;
  };

  Path folder_;
  std::shared_ptr<Snapshot> start_;
  std::map<std::string, std::optional<Piece>> moved_;
};

}  // namespace lockstep::drafts
