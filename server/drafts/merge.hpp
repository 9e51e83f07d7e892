#pragma once

#include <map>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "server/drafts/merge_changes.hpp"
#include "server/edits/files.hpp"
#include "server/policy/intent.hpp"

namespace lockstep::drafts {

/// The tool whose rules a merge is judged by.
inline constexpr const char* judgedAs = "apply_patch";

/// What came of a merge in the workspace, or in a dry run would.
struct MergeOutcome {
  std::vector<std::string> files;
  /// As in `review::UndoResult`.
  std::vector<std::string> listed;
  std::string diff;
  /// Why each of these was left alone.
  std::map<std::string, std::string> conflicts;
  /// The conflicts that catching up, and then the draft's agent, can resolve.
  std::vector<std::string> resolvable;
  /// The files that are deleted, and not moved.
  std::vector<std::string> deleted;
  /// Those that had the draft's change already.
  std::vector<std::string> needless;
  /// Those that were changed in a buffer, and not saved.
  std::vector<std::string> unsaved;
  /// For the files whose content is not on disk, its digest, which is empty for no file.
  std::map<std::string, std::string> offDisk;

  void fields(auto& f) {
    f("files", files);
    f("listed", listed);
    f("diff", diff);
    f("conflicts", conflicts);
    f("resolvable", resolvable);
    f("deleted", deleted);
    f("needless", needless);
    f("unsaved", unsaved);
    f("offDisk", offDisk);
  }
};

/// The workspace's unsaved buffers that are not sensitive, each as an `after`.
Task<Changes> unsavedTextOf(edits::Files& files);

/// Carries a draft's changes over to the workspace's files as they are now, in the process that
/// has those. A file with a conflict is left alone, and the rest are written as one.
class Merge {
 public:
  Merge(edits::Files& files, checkpoints::Store& store, Changes changes);

  /// Plans it, and changes nothing. Throws `denied` if a rule or the team's policy forbids it.
  Task<policy::Intent> prepare(std::stop_token stop);
  bool writes() const { return !writes_.empty(); }
  /// Plans again if files have changed since, but touches none that the intent did not name.
  Task<> write(call::SessionContext& session, std::string callId, std::stop_token stop);
  Task<MergeOutcome> outcome();

 private:
  using Names = std::set<std::string, std::less<>>;

  struct Write {
    workspace::FileState file;
    std::optional<workspace::Content> after;
    std::optional<workspace::RootedPath> movedFrom;
    /// A file is to become a folder or the reverse, so the deletions must be made first.
    bool waits = false;
  };

  Task<> plan(std::stop_token stop);
  Task<workspace::FileState> stateOf(std::string path, std::stop_token stop);
  /// False if the two ends are to be planned one by one.
  Task<bool> planMove(const review::NetChange& leaving, const review::NetChange& arriving,
                      std::stop_token stop);
  Task<> planAlone(const review::NetChange& change, std::stop_token stop);
  void add(Write write);
  Names deletions() const;
  /// Looks again at the new files that the deletions will make room for.
  void planAfterDeletions();
  void holdBackHalfMoves();
  void holdBackBlocked();
  /// `review::carryOverExactly`, which notes whether catching up would resolve its conflict.
  std::optional<workspace::Content> carry(const review::NetChange& change,
                                          const workspace::FileState& file);
  void refuse(const std::string& path, std::string reason);
  void describe(MergeOutcome& outcome) const;
  Task<> commit(call::SessionContext& session, std::string callId, bool waiting,
                std::stop_token stop);
  /// Returns the permission bits of each, in octal.
  std::map<std::string, std::string> removeEmptiedFolders() const;

  edits::Files& files_;
  const edits::Locator locator_;
  checkpoints::Store& store_;
  Changes changes_;
  std::map<std::string, Write> writes_;
  std::map<std::string, std::string> conflicts_;
  Names resolvable_;
  std::vector<std::string> needless_;
  std::vector<std::string> unsaved_;
  /// The files that the intent named, each with whether it told of hard links.
  std::map<std::string, bool> agreed_;
  bool written_ = false;
  std::chrono::steady_clock::time_point since_;
};

}  // namespace lockstep::drafts
