#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/cli/context.hpp"

namespace lockstep::cli {

struct MergeOptions {
  /// A prefix of a draft's id. Without it, the project's latest open draft.
  std::optional<std::string> draft;
  /// From the current folder.
  std::optional<std::string> path;
  bool dryRun = false;
  /// First brings the workspace into the draft, and has its agent resolve the conflicts.
  bool catchesUp = false;
  bool confirmed = false;
};

int runDrafts(const config::Paths& paths, bool json);
/// Returns 1 if a file had to be left as it is.
int runMerge(const config::Paths& paths, const MergeOptions& options);
/// With no prefixes, the project's latest open draft. Returns 1 if one was kept.
int runDiscard(const config::Paths& paths, const std::vector<std::string>& prefixes,
               bool confirmed);

}  // namespace lockstep::cli
