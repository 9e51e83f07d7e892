#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "workspace/tree/folder.hpp"
#include "workspace/tree/watcher.hpp"

namespace lockstep::tree {

/// What an index must look at again to be right.
struct Staleness {
  /// Each of these, with everything below it. None lies below another.
  std::vector<std::string> trees;
  /// The entries of each of these folders, but not what lies below them.
  std::vector<std::string> listings;
};

/// Tells one index which parts of its folders may have changed. It may name too much, never too
/// little: a folder that gets no watch is polled, and lost notices make everything stale.
///
/// On an overlay, an index of names also hears of the folders beneath. An index of contents does
/// not: it follows tracked files, which the `Underlay` keeps from showing through.
class StalePaths {
 public:
  StalePaths(Path root, std::shared_ptr<Watcher> watcher, Interest interest, size_t watchLimit);

  /// Call before each listing of the folder, so that no change falls between the two.
  void add(const std::string& folder);
  /// For a folder that the index does not list, so that an overlay still follows its entries.
  void addBeneath(const std::string& folder);
  void remove(const std::string& folder);
  bool isWatched(const std::string& folder) const { return watches_.contains(folder); }

  /// The next `poll` includes this path.
  void invalidate(std::string path) { stale_.insert(std::move(path)); }
  /// At first the whole root is stale.
  Staleness poll();

 private:
  struct Polled {
    std::optional<Stamp> stamp;
    bool racy = false;
  };

  StalePaths(Path beneath, std::shared_ptr<Watcher> watcher, size_t watchLimit);

  void removeOwn(const std::string& folder);
  std::vector<std::string> followUnderlay();
  void takeNotices();
  std::vector<std::string> pollUnwatched();

  Path root_;
  Interest interest_;
  size_t watchLimit_;
  const Underlay* underlay_ = nullptr;
  uint64_t generation_ = 0;
  std::unique_ptr<StalePaths> beneath_;
  Watcher::Subscription subscription_;
  std::unordered_map<std::string, Notifier::Watch> watches_;
  /// A folder that has just moved is known under both names for a moment.
  std::unordered_map<Notifier::Watch, std::vector<std::string>> watched_;
  std::map<std::string, Polled> polled_;
  std::set<std::string, std::less<>> stale_ = {""};
};

}  // namespace lockstep::tree
