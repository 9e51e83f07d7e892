#pragma once

#include <set>
#include <string>
#include <vector>

#include "server/drafts/snapshot.hpp"
#include "server/drafts/upper.hpp"

namespace lockstep::drafts {

/// The paths where the upper layer may make the draft differ from its snapshot.
struct Written {
  std::set<std::string> tracked;
  /// Folders end in a slash.
  std::set<std::string> ignored;

  static Written find(const Snapshot& start, const Base& base, const Upper& upper);
};

/// Each of these two gives the files that differ from the base, by path.
std::vector<Difference> differencesOfDraft(Snapshot& start, const Base& base, const Upper& upper);
std::vector<Difference> differencesOfWorkspace(Snapshot& start, const Base& base);

}  // namespace lockstep::drafts
