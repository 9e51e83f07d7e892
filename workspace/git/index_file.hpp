#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "workspace/git/object_id.hpp"

/// The format of git's index, versions 2 to 4, as gitformat-index(5) gives it.
namespace lockstep::git {

/// For the file, and for its paths together.
inline constexpr size_t maxIndexBytes = size_t{512} << 20;

enum class HashKind { sha1, sha256 };

struct IndexEntry {
  /// In a sparse index, a folder that is not checked out has one entry, which ends with a slash.
  std::string path;
  int64_t changed = 0;
  int64_t modified = 0;
  uint32_t inode = 0;
  uint32_t size = 0;
  /// Of a SHA-256 id, the first 20 bytes.
  ObjectId id;
  uint8_t stage = 0;
  bool intentToAdd = false;
};

/// The entries, in order of path and then stage. For a split index, `load` is asked for the file of
/// that name beside it. Throws `Failure` for what is damaged, too large or of a later format.
std::vector<IndexEntry> parseIndexFile(std::string_view bytes, HashKind hash,
                                       const std::function<std::string(const std::string&)>& load);

}  // namespace lockstep::git
