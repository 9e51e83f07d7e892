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
      underlay_(watcher->underlay()),
      subscription_(watcher, interest) {
  if (underlay_ == nullptr) return;
  generation_ = underlay_->generation();
  if (interest == Interest::names)
    beneath_.reset(new StalePaths(underlay_->beneath, std::move(watcher), watchLimit));
}

/// It hears of writes too, but polls only for names.
StalePaths::StalePaths(Path beneath, std::shared_ptr<Watcher> watcher, size_t watchLimit)
    : root_(std::move(beneath)),
      interest_(Interest::names),
      watchLimit_(watchLimit),
      subscription_(std::move(watcher), Interest::contents) {
  stale_.clear();
}

void StalePaths::addBeneath(const std::string& folder) {
  if (!beneath_) return;
  // If one is made there later, its parent tells of that.
  const std::optional<Stamp> stamp = Stamp::of(absolutePath(beneath_->root_, folder));
  if (stamp && stamp->kind() == Kind::folder) {
    beneath_->add(folder);
  } else {
    beneath_->remove(folder);
  }
}

void StalePaths::add(const std::string& folder) {
  addBeneath(folder);
  const Path path = absolutePath(root_, folder);
  const auto held = watches_.find(folder);
  std::optional<Notifier::Watch> watch;
  if (held != watches_.end() || watched_.size() < watchLimit_) {
    watch = subscription_.add(path);
  }
  if (held != watches_.end() && watch == held->second) return;

  removeOwn(folder);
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
  if (beneath_) beneath_->remove(folder);
  removeOwn(folder);
}

void StalePaths::removeOwn(const std::string& folder) {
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

/// Returns the folders to list again.
std::vector<std::string> StalePaths::followUnderlay() {
  if (underlay_ == nullptr) return {};
  Staleness changed = beneath_ ? beneath_->poll() : Staleness();
  stale_.insert(changed.trees.begin(), changed.trees.end());
  changed.trees.insert(changed.trees.end(), changed.listings.begin(), changed.listings.end());
  underlay_->settle(changed.trees);
  if (const uint64_t now = underlay_->generation(); std::exchange(generation_, now) != now) {
    for (const auto& [folder, watch] : watches_) {
      if (subscription_.add(absolutePath(root_, folder)) != watch) stale_.insert(folder);
    }
  }
  return std::move(changed.listings);
}

Staleness StalePaths::poll() {
  std::vector<std::string> listings = followUnderlay();
  takeNotices();
  for (std::string& folder : pollUnwatched()) listings.push_back(std::move(folder));
  Staleness staleness;
  for (std::string& folder : listings) {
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
