#include "workspace/tree/stale_paths.hpp"

#include <utility>

namespace lockstep::tree {
namespace {

bool hasAncestorIn(const std::set<std::string, std::less<>>& paths, std::string_view path) {
  while (!path.empty()) {
    path = parentPath(path);
    if (paths.contains(path)) return true;
  }
  return false;
}

}  // namespace

StalePaths::StalePaths(Path root, std::shared_ptr<Watcher> watcher, Interest interest,
                       size_t watchLimit)
    : root_(std::move(root)),
      interest_(interest),
      watchLimit_(watchLimit),
      subscription_(std::move(watcher), interest) {}

void StalePaths::add(const std::string& folder) {
  const Path path = absolutePath(root_, folder);
  const auto held = watches_.find(folder);
  std::optional<Notifier::Watch> watch;
  if (held != watches_.end() || watched_.size() < watchLimit_) {
    watch = subscription_.add(path);
  }
  if (held != watches_.end() && watch == held->second) return;

  remove(folder);
  if (watch) {
    watches_[folder] = *watch;
    watched_[*watch].push_back(folder);
  } else {
    const int64_t now = fileClockNow();
    const std::optional<Stamp> stamp = Stamp::of(path);
    polled_[folder] = {stamp, !stamp || stamp->isRacy(now)};
  }
}

void StalePaths::remove(const std::string& folder) {
  polled_.erase(folder);
  const auto held = watches_.find(folder);
  if (held == watches_.end()) return;
  std::vector<std::string>& names = watched_[held->second];
  std::erase(names, folder);
  if (names.empty()) {
    subscription_.remove(held->second);
    watched_.erase(held->second);
  }
  watches_.erase(held);
}

Staleness StalePaths::poll() {
  takeNotices();
  Staleness staleness;
  for (std::string& folder : pollUnwatched()) {
    if (!stale_.contains(folder) && !hasAncestorIn(stale_, folder)) {
      staleness.listings.push_back(std::move(folder));
    }
  }
  for (const std::string& path : stale_) {
    if (!hasAncestorIn(stale_, path)) staleness.trees.push_back(path);
  }
  stale_.clear();
  return staleness;
}

void StalePaths::takeNotices() {
  const Notifier::Batch batch = subscription_.drain();
  if (batch.overflowed) {
    stale_ = {""};
    return;
  }
  for (const Notifier::Notice& notice : batch.notices) {
    const auto names = watched_.find(notice.watch);
    if (names == watched_.end()) continue;
    for (const std::string& folder : names->second) stale_.insert(childPath(folder, notice.name));
  }
}

std::vector<std::string> StalePaths::pollUnwatched() {
  std::vector<std::string> listings;
  for (const auto& [folder, last] : polled_) {
    const std::optional<Stamp> stamp = Stamp::of(absolutePath(root_, folder));
    if (!stamp || !last.stamp || stamp->inode != last.stamp->inode) {
      stale_.insert(folder);
    } else if (interest_ == Interest::contents || last.racy || stamp != last.stamp) {
      // A folder's stamp moves when entries come and go, but not when a file is written.
      listings.push_back(folder);
    }
  }
  return listings;
}

}  // namespace lockstep::tree
