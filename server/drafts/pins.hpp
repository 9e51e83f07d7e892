#pragma once

#include <atomic>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "server/drafts/snapshot.hpp"
#include "server/drafts/upper.hpp"
#include "server/drafts/user_builds.hpp"
#include "workspace/tree/stale_paths.hpp"

namespace lockstep::drafts {

/// Keeps the user's changes to tracked files from showing through the overlay. It follows the real
/// workspace, writes the snapshot's content into the draft wherever that has come to differ, and
/// hides what is new. For one thread at a time, which must have a `Privilege`.
class Pins {
 public:
  Pins(Snapshot& start, Upper& upper);

  /// The first call compares everything. If one throws, the next does too. True if it pinned any.
  bool catchUp();
  /// For these entries of the root, ahead of the first `catchUp`.
  void pinOnly(const std::vector<std::string>& names);
  /// A write through another of a file's names sends no notice, so this has `catchUp` look.
  void doubtHardLinks();
  /// Readable when the real workspace has changed. Negative if it cannot be watched.
  int noticeFd() const { return watcher_->fd(); }

  void forgetLookups();
  /// How often that has been done. Safe on any thread.
  uint64_t generation() const { return generation_; }

  const UserBuilds& userBuilds() const { return userBuilds_; }
  std::vector<std::string> takeWarnings() { return std::exchange(warnings_, {}); }

 private:
  using Entry = Snapshot::Entry;

  /// An entry of the real workspace that the snapshot does not have.
  struct Arrival {
    std::string path;
    bool isFolder = false;
  };

  void lookAtStale();
  /// `levels` says how many levels of folders are listed.
  void lookAt(const std::string& path, size_t levels);
  void compareFolder(const Entry& entry, const tree::Folder& real, const std::string& path,
                     size_t levels);
  void compare(const Entry* entry, const tree::Folder& parent, const std::string& path,
               size_t levels, bool parentIsOriginal);
  void restore(const Entry& entry, const std::string& path);
  void restoreIn(const tree::Folder& parent, const Entry& entry, const std::string& path);
  void hideArrivals();
  /// Whether the draft has changed an ignore file above the path.
  bool hasOwnRulesFor(std::string_view path);
  void warnIfInUse(const std::string& path);
  void warn(std::string text);
  void seal(const std::string& path);

  Snapshot& start_;
  Upper& upper_;
  Path real_;
  std::shared_ptr<tree::Watcher> watcher_ = std::make_shared<tree::Watcher>();
  tree::StalePaths stale_;
  bool isFirst_ = true;
  /// The inodes that the overlay was mounted on, of the folders that had been replaced by then.
  std::map<std::string, uint64_t> replaced_;
  std::set<std::string> hardLinked_;
  std::vector<Arrival> arrivals_;
  UserBuilds userBuilds_;
  std::vector<std::string> restoredFolders_;
  bool mustForget_ = false;
  bool pinned_ = false;
  std::atomic<uint64_t> generation_ = 0;
  std::set<std::string> warned_;
  std::vector<std::string> warnings_;
};

}  // namespace lockstep::drafts
