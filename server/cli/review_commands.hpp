#pragma once

#include <optional>
#include <string>

namespace lockstep::cli {

struct ReviewOptions {
  /// A prefix of a session's id. Without it, the project's latest session.
  std::optional<std::string> session;
  /// From the current folder.
  std::optional<std::string> path;
  /// A turn's id or its start, with or without "turn-".
  std::optional<std::string> turn;
  bool dryRun = false;
  bool merge = false;
  bool confirmed = false;
};

int runTurns(const ReviewOptions& options);
int runDiff(const ReviewOptions& options);
/// These return 1 if a file had to be left as it is.
int runUndo(const ReviewOptions& options);
int runRedo(const ReviewOptions& options);
int runFork(const ReviewOptions& options);

}  // namespace lockstep::cli
