#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "server/review/keeper.hpp"

namespace lockstep::review {

/// Finds the other names of a file that a command is about to write, since the write changes those
/// too. Paths are absolute. Every call blocks.
class HardLinks {
 public:
  /// The command is about to give `source` the name `path` too.
  void noteLink(const std::string& source, const std::string& path);
  /// Searches the roots, but only the first time that a file has a name that is not known.
  std::vector<std::string> otherNamesOf(const std::string& path, Keeper& keeper);

 private:
  std::vector<std::string> knownNames(const std::string& path, uint64_t inode) const;
  void search(const tree::Folder& folder, const std::string& path, Keeper& keeper);

  /// By inode. Some may be out of date.
  std::map<uint64_t, std::set<std::string>> names_;
  bool searched_ = false;
  size_t entriesSeen_ = 0;
};

}  // namespace lockstep::review
