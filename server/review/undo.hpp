#pragma once

#include <chrono>
#include <deque>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "base/failure.hpp"
#include "server/edits/files.hpp"
#include "server/review/missing_content.hpp"
#include "server/review/sealed_store.hpp"
#include "server/review/selection.hpp"
#include "workspace/text/reformatting.hpp"

namespace lockstep::review {

using events::Direction;

/// Carries a selection over to the files as they are now. Moves go back first, then content comes
/// back, and only then is anything removed, so that no failure on the way leaves less than before.
class Undo {
 public:
  Undo(edits::Files& files, checkpoints::Store& store, SealedStore& sealed,
       call::SessionContext& session, Direction direction, Selection selection);

  Task<UndoResult> preview(std::stop_token stop);
  /// Removes those of `createdFolders` that it leaves empty.
  Task<UndoResult> apply(const std::set<std::string>& createdFolders, std::stop_token stop);

 private:
  using Steps = std::vector<const NetChange*>;
  using Names = std::set<std::string, std::less<>>;

  /// A step that needs a write.
  struct Write {
    const NetChange* step;
    edits::FileChange change;
    /// From what the file holds now.
    NetChange effect;
    /// In the editor.
    bool isOpen = false;
  };

  struct Plan {
    std::vector<Write> writes;
    /// Those whose file is as they want it already.
    Steps needless;
  };

  Task<> run(const std::set<std::string>& createdFolders, std::stop_token stop);
  /// What it may give up of a later edit to the same lines.
  workspace::Formatting formatting() const;
  void refuse(const NetChange& step, std::string reason);
  /// Refuses the step if it would destroy what may be the last copy of a file.
  bool holdBackCopy(const NetChange& step);
  /// Refuses the step if it would put a database and its log out of step. It is in
  /// undo_databases.cpp.
  bool holdBackDatabase(const NetChange& step);
  /// Takes out the steps that must wait until others have cleared their path.
  Task<Steps> takeBlocked(Steps& steps);
  /// Takes out the steps that remove one name of a file which is restored under another. Those
  /// must go first, since restoring it changes every name. It blocks.
  static Steps takeSpareLinks(Steps& steps, const workspace::Roots& roots);
  Task<Plan> plan(const Steps& steps, std::stop_token stop);
  Task<> write(Steps steps, std::stop_token stop);
  Task<> writeBatch(Steps steps, std::stop_token stop);
  /// Returns why nothing was written, if so.
  Task<std::optional<Failure>> tryWrite(const Plan& plan, std::stop_token stop);
  /// Refuses the writes that cannot succeed now. False if there are none.
  Task<bool> refuseStuck(const Plan& plan);
  /// For an editor that keeps refusing the edit. False if none of the files is open.
  bool refuseBuffers(const Plan& plan, const std::string& reason);
  Task<> settleNeedless();
  void removeEmptied(const std::set<std::string>& createdFolders, const Steps& blocked) const;
  Task<UndoResult> result();
  Task<> record(const UndoResult& result);

  /// These are in undo_unwritten.cpp. Each takes the steps that it deals with out of the list.
  Task<> moveBack(Steps& steps, std::stop_token stop);
  /// False if it has to be done by content.
  Task<bool> moveBack(const NetChange& leaving, const NetChange& returning, Steps& edits,
                      std::stop_token stop);
  Task<> restoreUnseen(Steps& steps, bool removals);
  void logUnwritten();

  edits::Files& files_;
  checkpoints::Store& store_;
  SealedStore& sealed_;
  call::SessionContext& session_;
  Direction direction_;
  Selection selection_;
  bool dryRun_ = false;
  std::chrono::steady_clock::time_point since_ = std::chrono::steady_clock::now();
  MissingContent missing_{selection_.steps};
  /// The two halves of a step whose file was both moved and edited.
  std::deque<NetChange> halves_;

  Steps done_;
  Steps needless_;
  std::vector<NetChange> effects_;
  std::map<std::string, std::string> conflicts_;
  std::set<std::string> mergeable_;
  /// Done beside the write path, and not yet logged.
  std::vector<LoggedChange> unwritten_;
  std::map<std::string, uint32_t> foldersMade_;
};

}  // namespace lockstep::review
