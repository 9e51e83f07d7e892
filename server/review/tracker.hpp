#pragma once

#include <map>
#include <stop_token>
#include <string>
#include <vector>

#include "base/async/sync.hpp"
#include "server/edits/files.hpp"
#include "server/review/evidence.hpp"
#include "server/review/net_change.hpp"
#include "server/review/running_command.hpp"

namespace lockstep::review {

/// Tells the user of those that cannot be undone.
void warnNotKept(call::SessionContext& session, const std::vector<LoggedChange>& changes);

/// Decides whose each change on disk is, keeps its content and logs it.
///
/// A command that sends notices has exactly the changes that it announced. For the others, a sweep
/// is made wherever the set of possible writers changes: when a command starts or ends, and around
/// each write. So all that one sweep finds has the same suspects. Sweeps also serve evidence.
class Tracker final : public edits::WriteObserver {
 public:
  Tracker(const config::Settings& settings, const config::Paths& paths, edits::Files& files,
          checkpoints::Store& store, SealedStore& sealed, tree::Watchers& watchers);

  Task<CommandId> begin(call::SessionContext& session, CommandStart start, std::stop_token stop);
  std::shared_ptr<sandbox::NoticeObserver> observerOf(CommandId id) const;
  Task<CommandReport> end(CommandId id, CommandEnd end);
  /// Logs what the session's background commands have changed so far.
  Task<> catchUp(const call::SessionContext& session);
  /// If a server was killed during one of the session's commands, logs what that had changed.
  Task<> recover(call::SessionContext& session);

  Task<> beforeWrite(call::SessionContext& session, const edits::WriteRequest& request,
                     const std::vector<edits::WrittenFile>& planned) override;
  Task<> afterWrite(call::SessionContext& session, const edits::WriteRequest& request,
                    const std::vector<edits::WrittenFile>& written) override;
  void onDocument(workspace::Documents::Event event, const workspace::Document& document);

  Task<EvidenceResult> evidence(call::SessionContext& session);
  Task<> withBaseline(Path root, const BaselineUse& use, std::stop_token stop);
  /// The agent's changes since the last call.
  ChangesByPath takeTurn(const call::SessionContext& session);

  void forget(const call::SessionContext& session);
  Task<> shutdown();

 private:
  /// These need the lock.
  Task<> sweep(std::stop_token stop = {});
  void attribute(const Observation& observation);
  void removeNoticed(Observation& observation) const;
  Task<CommandReport> flush(RunningCommand& command, bool ended);
  /// `turnId` is empty for changes that belong to the session's present turn.
  CommandReport log(call::SessionContext& session, const std::string& callId,
                    const std::string& turnId, TouchedChanges changes);
  Task<> recordEvidence(const RunningCommand& command, const CommandEnd& end);
  Task<> keepContents(const std::vector<edits::WrittenFile>& files);
  /// These are in tracker_recovery.cpp.
  Task<> recoverLocked(call::SessionContext& session);
  Task<> logJournal(call::SessionContext& session, const Path& journal);
  Task<> logChangesSince(call::SessionContext& session, const UnfinishedCommand& command);

  Task<> sweepAfterReload();
  Keeper newKeeper(bool trustGit) const;
  /// Whether a write's content is small enough for the store.
  bool fits(const std::optional<workspace::Content>& content) const;
  void recordFolders(call::SessionContext& session, const std::vector<Path>& folders) const;

  const config::Settings& settings_;
  edits::Files& files_;
  checkpoints::Store& store_;
  SealedStore& sealed_;
  Observed observed_;
  NoticedChanges::Group noticed_;
  CommandRecords records_;
  async::Mutex mutex_;
  /// Held from `beforeWrite` to `afterWrite`, so that no sweep takes the write for a command's.
  async::Mutex::Guard writing_;
  std::vector<Path> foldersOfWrite_;
  std::map<CommandId, RunningCommand> running_;
  uint64_t commands_ = 0;
  OtherWriters others_;
  int64_t sweptAt_ = 0;
  bool sweepQueued_ = false;
  std::map<std::string, ChangesByPath> turns_;
  /// By session: its latest turn that ran a command or made a patch, which is where the changes of
  /// its background commands go.
  std::map<std::string, std::string> workingTurns_;
  std::set<std::string> recovered_;
  async::TaskGroup tasks_;
};

}  // namespace lockstep::review
