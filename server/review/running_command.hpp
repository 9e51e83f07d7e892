#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "server/call/session_context.hpp"
#include "server/review/noticed_changes.hpp"

namespace lockstep::review {

/// The changes that have been put down to a command so far.
class RunningCommand {
 public:
  RunningCommand(call::SessionContext& session, CommandStart start, Seen seen,
                 std::shared_ptr<NoticedChanges> noticed)
      : session_(&session),
        start_(std::move(start)),
        seen_(std::move(seen)),
        noticed_(std::move(noticed)) {}

  call::SessionContext& session() const { return *session_; }
  const CommandStart& start() const { return start_; }
  /// Null if it sends no notices.
  const std::shared_ptr<NoticedChanges>& noticed() const { return noticed_; }
  /// Whether only their timing can tell that changes are its own.
  bool isJudgedByTiming() const { return !noticed_ || noticed_->missedSome(); }

  /// Tell it of every observation made while it runs.
  void witness(const Observation& observation);
  void takeChanges(const Observation& observation, bool uncertain);
  void takeChanges(const Path& root, const std::vector<checkpoints::Change>& changes,
                   bool uncertain);

  /// These block.
  TouchedChanges keepChanges(Observed& observed, const workspace::Roots& roots, bool ended);
  StoredState keepState(checkpoints::Store& store) const;

 private:
  struct Run {
    checkpoints::Change change;
    bool uncertain = false;
  };

  std::vector<ChangeBatch> keepRuns(Observed& observed, std::map<std::string, int64_t>& writtenAt);
  static void joinRuns(std::vector<Run>& runs, size_t count);
  void retract(const Path& root, const std::string& path,
               const std::optional<checkpoints::Version>& version);
  void noteForeignWrite(const Path& root, const checkpoints::Change& change);

  call::SessionContext* session_;
  CommandStart start_;
  Seen seen_;
  std::shared_ptr<NoticedChanges> noticed_;
  /// By root and path. Someone else's write in between starts a new run.
  std::map<std::pair<Path, std::string>, std::vector<Run>> changes_;
  std::vector<Path> createdFolders_;
  std::set<Path> headMoved_;
};

}  // namespace lockstep::review
