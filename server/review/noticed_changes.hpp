#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <set>

#include "server/review/command_journal.hpp"
#include "server/review/hard_links.hpp"
#include "server/review/keeper.hpp"
#include "server/review/touched_changes.hpp"

namespace lockstep::review {

/// One command's changes, as the kernel announces them.
///
/// The first notice for a file opens a stretch: its old content is kept, and the journal written,
/// before the call goes on. The stretch is closed, with the new content kept, as soon as the call
/// has returned and nobody has the file open for writing. What happens to the file after that is
/// someone else's doing, until the next notice. Safe on any thread but the loop's, as it blocks.
class NoticedChanges final : public sandbox::NoticeObserver {
 public:
  /// The commands of one view. They share a lock, since each may close another's stretch.
  struct Group {
    std::mutex mutex;
    std::vector<std::weak_ptr<NoticedChanges>> commands;
  };

  NoticedChanges(Group& group, Keeper keeper, CommandJournal journal, bool background)
      : group_(group),
        keeper_(std::move(keeper)),
        journal_(std::move(journal)),
        background_(background) {}
  static void enrol(const std::shared_ptr<NoticedChanges>& command);

  int before(const sandbox::FileNotice& notice) override;
  std::optional<std::chrono::milliseconds> idle() override;

  /// Whether some of its notices could not be read. This one does not block.
  bool missedSome() const { return missedSome_; }
  /// Closes what can be closed, and takes account of the editor's saves.
  void catchUp(const std::map<Path, OtherWriters::Save>& saves);
  /// Whether it has touched the path since the last sweep.
  bool claims(const std::string& path);
  /// Whether the path is another name of a file that it has touched.
  bool claimsLink(const std::string& path);
  /// Hands over what can be logged. Call `logged` once it has been.
  TouchedChanges take(bool ended);
  void logged();

 private:
  using Clock = std::chrono::steady_clock;

  void hear(const sandbox::FileNotice& notice);
  void hearLink(const sandbox::FileNotice& notice);
  void touchOtherNames(const std::string& path);
  void noteRemovedOutput(const std::string& path);
  void nameRemovedOutput();
  bool isLogOfKeptDatabase(const std::string& path) const;
  Keeper::Scope scopeOf(const std::string& path, bool isFolder);
  TouchedFile* touchIfCovered(const std::string& path);
  /// `like` says how to treat a file that is not known yet.
  TouchedFile& touch(const std::string& path, TouchedFile like);
  void touchFolder(const std::string& path);
  void writeJournal(const std::string& path, const TouchedFile& file);

  /// These are in noticed_moves.cpp.
  struct Arrival {
    std::string path;
    std::string from;
    bool sensitive = false;
    bool wholeFolder = false;
    /// It existed before the command, outside the workspace.
    bool foreign = false;
  };
  void hearMove(const sandbox::FileNotice& notice);
  /// Touches what is about to leave, and lists where it will be. It is `carried` if it lies in a
  /// folder that undo is to move back.
  void depart(const std::string& source, const std::string& target, bool carried,
              std::vector<Arrival>& arrivals);
  void noteIfMadeEarly(const sandbox::FileNotice& notice);
  bool isOlderThanCommand(const std::string& path) const;
  void arrive(const Arrival& arrival);

  bool hasReturned(const TouchedFile& file, const Keeper::Look& look) const;
  /// False if the command may still be writing the file.
  bool closeIfDone(const std::string& path, TouchedFile& file);
  void close(const std::string& path, TouchedFile& file, const Keeper::Look& look);
  /// The same as `closeIfDone`, but it only notes the file's stamp, and leaves the stretch open.
  bool stampIfDone(const std::string& path, TouchedFile& file);
  void closeNextDue();
  /// Another command is about to change the file. False if this one is not done with it.
  bool yield(const std::string& path);
  void cutOpenStretch(const std::string& path, TouchedFile& file);

  Group& group_;
  Keeper keeper_;
  CommandJournal journal_;
  bool background_;
  int64_t startedAt_ = std::chrono::duration_cast<std::chrono::nanoseconds>(
                           std::chrono::system_clock::now().time_since_epoch())
                           .count();
  /// What the command made while the clock that stamps files was still behind `startedAt_`.
  std::set<std::string> madeEarly_;
  std::atomic<bool> missedSome_ = false;

  Touched touched_;
  /// Files whose stretch is to be closed, soonest first.
  std::multimap<Clock::time_point, std::string> due_;
  sandbox::Caller caller_;
  uint64_t notices_ = 0;
  /// The number of each thread's latest notice.
  std::map<int, uint64_t> latestNotice_;
  std::set<std::string, std::less<>> wholeFolders_;
  std::set<uint64_t> linkedInodes_;
  HardLinks hardLinks_;
  /// By build folder: the names of older entries directly in it that it has set out to remove.
  std::map<std::string, std::set<std::string>> removedOutput_;
  std::set<std::string> lastTaken_;
  size_t ignoredKept_ = 0;
  UnlistedFolders unlisted_;
  /// The `.git/HEAD` of each root whose repository it has set out to delete, as it was.
  std::map<std::string, std::optional<tree::Stamp>> doomedHeads_;
};

}  // namespace lockstep::review
