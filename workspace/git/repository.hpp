#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "workspace/git/object_id.hpp"

struct git_repository;
struct git_tree;

namespace lockstep::git {

struct TreeEntry {
  ObjectId id;
  uint32_t mode = 0;

  bool isTree() const { return mode == 0040000; }
  /// A file or a link, as opposed to a folder or a submodule.
  bool isBlob() const { return !isTree() && mode != 0160000; }
};

/// One committed folder.
class Tree {
 public:
  std::optional<TreeEntry> find(const std::string& name) const;
  void forEachBlob(const std::function<void(std::string_view name, const TreeEntry&)>& visit) const;

 private:
  friend class Repository;
  explicit Tree(git_tree* tree);

  std::shared_ptr<git_tree> tree_;
};

/// A repository that is only ever read, by one thread at a time. What is missing or damaged is
/// nothing, since the user may collect garbage at any moment.
class Repository {
 public:
  /// `workTree` holds `.git`. Null if libgit2 is missing or cannot read it, as with SHA-256
  /// objects.
  static std::shared_ptr<Repository> open(const Path& workTree);
  /// A folder of objects by itself, of which only `checkedOut` and `tree` may be asked.
  static std::shared_ptr<Repository> openObjects(const Path& folder);

  const Path& workTree() const { return workTree_; }
  Path gitDir() const;
  Path commonDir() const;

  /// The commit that HEAD names.
  std::optional<ObjectId> head() const;
  /// The id of a folder of the commit; the top one if `folder` is empty.
  std::optional<ObjectId> folderIn(const ObjectId& commit, std::string_view folder) const;
  std::optional<Tree> tree(const ObjectId& id) const;
  /// The blob as a checkout of this size would have it, which may be with CRLF line endings.
  /// Nothing if neither form has that size.
  std::optional<std::string> checkedOut(const ObjectId& id, uint64_t size) const;

  struct Conversion {
    bool autocrlf = false;
    std::optional<Path> attributesFile;
  };
  /// The configuration that bears on how files differ from their blobs.
  Conversion conversion() const;

 private:
  Repository(git_repository* repository, Path workTree);

  std::unique_ptr<git_repository, void (*)(git_repository*)> repository_;
  Path workTree_;
};

}  // namespace lockstep::git
