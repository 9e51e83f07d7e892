#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "server/call/session_context.hpp"
#include "server/review/observed.hpp"

namespace lockstep::review {

/// The changes that have been put down to a command so far.
class RunningCommand {
 public:
  /// What a command has to log. No path is in one batch twice.
  struct Batch {
    bool uncertain = false;
    std::vector<LoggedChange> changes;
  };

  RunningCommand(call::SessionContext& session, CommandStart start, Seen seen)
      : session_(&session), start_(std::move(start)), seen_(std::move(seen)) {}

  call::SessionContext& session() const { return *session_; }
  const CommandStart& start() const { return start_; }

  /// Tell it of every observation made while it runs.
  void witness(const Observation& observation);
  void takeChanges(const Observation& observation, bool uncertain);
  bool hasChanges() const { return !changes_.empty() || !createdFolders_.empty(); }

  /// These block.
  std::vector<Batch> keepChanges(Observed& observed);
  StoredState keepState(checkpoints::Store& store) const;

  std::vector<Path> takeCreatedFolders() { return std::exchange(createdFolders_, {}); }

 private:
  struct Run {
    checkpoints::Change change;
    bool uncertain = false;
  };

  static void joinRuns(std::vector<Run>& runs, size_t count);
  void retract(const Path& root, const std::string& path,
               const std::optional<checkpoints::Version>& version);
  void noteForeignWrite(const Path& root, const checkpoints::Change& change);

  call::SessionContext* session_;
  CommandStart start_;
  Seen seen_;
  /// By root and path. Someone else's write in between starts a new run.
  std::map<std::pair<Path, std::string>, std::vector<Run>> changes_;
  std::vector<Path> createdFolders_;
  std::set<Path> headMoved_;
};

}  // namespace lockstep::review
