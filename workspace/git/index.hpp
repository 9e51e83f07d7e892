#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "workspace/git/object_id.hpp"
#include "workspace/tree/folder.hpp"

struct git_index;

namespace lockstep::git {

/// Git's index as it was when read. Paths are relative to the working tree.
class Index {
 public:
  /// Nothing if there is none, or libgit2 cannot read it, as with a sparse or split one.
  /// Call it only once a repository has been opened, which loads the library.
  static std::optional<Index> read(const Path& gitDir);

  /// The staged content, unless the path is only marked to be added.
  std::optional<ObjectId> staged(const std::string& path) const;
  bool hasEntriesBelow(const std::string& folder) const;
  /// The staged content, if the stamp proves that the file is what git last read.
  std::optional<ObjectId> vouchesFor(const std::string& path, const tree::Stamp& stamp) const;
  std::vector<std::string> pathsNamed(std::string_view name) const;

 private:
  Index(git_index* index, int64_t writtenAt);

  std::shared_ptr<git_index> index_;
  int64_t writtenAt_;
};

}  // namespace lockstep::git
