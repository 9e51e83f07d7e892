#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "workspace/git/object_id.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::git {

struct IndexEntry;

/// Git's index as it was when read. Paths are relative to the working tree.
///
/// It is read without libgit2, which refuses a split or sparse index, one with no checksum, and any
/// repository with SHA-256 objects or reftable. Compare its ids with content by `isIdOf`.
class Index {
 public:
  /// Nothing if there is none, or it is damaged or too large.
  static std::optional<Index> read(const Path& gitDir);

  /// The staged content, unless the path is only marked to be added.
  std::optional<ObjectId> staged(const std::string& path) const;
  bool hasEntriesBelow(const std::string& folder) const;
  /// The staged content, if the stamp proves that the file is what git last read.
  std::optional<ObjectId> vouchesFor(const std::string& path, const tree::Stamp& stamp) const;
  std::vector<std::string> pathsNamed(std::string_view name) const;

 private:
  Index(std::vector<IndexEntry> entries, int64_t writtenAt);

  /// The first entry whose path is not before this one, or null.
  const IndexEntry* firstFrom(const std::string& path) const;

  std::shared_ptr<const std::vector<IndexEntry>> entries_;
  int64_t writtenAt_;
};

/// Whether the id of an index entry names this content, by either of git's hash functions.
bool isIdOf(const ObjectId& staged, std::string_view content);

}  // namespace lockstep::git
