#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "server/session/merge_ledger.hpp"
#include "server/session/merge_report.hpp"
#include "server/session/session.hpp"

namespace lockstep::session {

/// Changes that are ready for a window to merge.
struct MergeOffer {
  /// That of their `drafts::changesFile`.
  std::string id;
  /// The files that it has only some hunks of.
  std::vector<std::string> partly;

  void fields(auto& f) {
    f("id", id);
    f("partly", partly);
  }
};

/// A draft's own half of merging, in the draft's process. The window that asks has the other half,
/// since only it has the real files and the editor's buffers.
class DraftChanges {
 public:
  /// Throws unless the session is a draft that this process holds. `base` keeps the requests of
  /// several windows apart.
  DraftChanges(std::shared_ptr<Session> session, async::Mutex& base);

  /// The result of `draft/diff`.
  Task<Json> diff(std::optional<std::string> path);
  Task<MergeOffer> offer(drafts::Choice choice, bool dryRun);
  /// Within the merge's turn. Throws `denied` unless policy and the user allow it.
  Task<> authorise(policy::Intent intent, std::stop_token stop);
  /// The result of `draft/merge`. Unless it is a dry run, call it within a turn, which it logs.
  Task<Json> conclude(MergeOffer offer, drafts::MergeOutcome outcome, bool dryRun,
                      std::optional<events::MergeWrite> writtenIn);
  /// Follows an undo or a redo of a merge.
  Task<> noteUndo(events::ReviewUndone undone, std::stop_token stop);
  /// The result of `draft/catchUp`. `unsaved` is the window's unsaved text.
  Task<Json> catchUp(drafts::Changes unsaved, bool resolve, std::stop_token stop);

 private:
  /// What is not merged yet. The caller holds `base_`.
  Task<drafts::Changes> unmerged();
  /// The same, for a caller that does not. It also brings the draft's state up to date.
  Task<drafts::Changes> review();
  std::optional<std::string> nameOf(const std::optional<std::string>& path) const;
  /// A new file whose name suggests a secret is neither shown nor carried across.
  bool isNewSuspect(const review::NetChange& change) const;
  /// These three block.
  std::vector<std::string> leftBehind() const;
  drafts::Changes workspaceChanges(const drafts::Changes& unsaved) const;
  std::vector<std::string> differingFrom(const drafts::Changes& own,
                                         const std::map<std::string, std::string>& offDisk) const;
  Task<events::DraftCaughtUp> bringIn(drafts::Changes unsaved);

  std::shared_ptr<Session> session_;
  std::shared_ptr<void> inUse_;
  Recorder& recorder_;
  async::Mutex& base_;
  drafts::Layer& layer_;
  checkpoints::Store& store_;
  const edits::Locator locator_;
  Path folder_;
  MergeLedger ledger_;
  /// Those that `unmerged` has left out.
  std::vector<std::string> suspects_;
};

}  // namespace lockstep::session
