#pragma once

#include <set>
#include <string>

#include "server/drafts/upper.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::drafts {

/// Finds out whether the user has built in the workspace. Their outputs show through, and a `make`
/// that is running in the draft would take them for up to date.
class UserBuilds {
 public:
  /// Must hear of each entry of a tracked folder that is not tracked itself.
  void note(const std::string& path, const tree::Stamp& stamp, bool isNew);
  /// Whether an output that the draft has no copy of was written after that time, in nanoseconds.
  bool since(int64_t time, Upper& upper) const;

 private:
  /// Those beside the sources that were written after the draft's start.
  std::set<std::string> files_;
  std::set<std::string> folders_;
};

}  // namespace lockstep::drafts
