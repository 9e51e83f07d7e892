#pragma once

#include <string>
#include <vector>

#include "server/drafts/merge.hpp"
#include "server/events/draft_merge.hpp"

namespace lockstep::session {

/// All that the user is told of a merge.
struct MergeReport {
  drafts::MergeOutcome outcome;
  bool dryRun = false;
  std::vector<std::string> ignored;
  std::vector<std::string> sensitive;
  size_t remaining = 0;
  /// As they are in the draft.
  review::TestSummary tests;
  /// Why they are not current, unless it is that files have changed since.
  std::optional<std::string> doubt;
  /// The tracked files in which the merged workspace differs from the draft.
  std::vector<std::string> differing;

  events::DraftMerged event() const;
};

/// For the user.
std::string describeCatchUp(const events::DraftCaughtUp& done);
/// For the model.
std::string noteOfCatchUp(const events::DraftCaughtUp& done);

}  // namespace lockstep::session
