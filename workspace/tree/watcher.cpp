#include "workspace/tree/watcher.hpp"

#include <algorithm>
#include <utility>

namespace lockstep::tree {

Watcher::Subscription::Subscription(std::shared_ptr<Watcher> watcher, Interest interest)
    : watcher_(std::move(watcher)) {
  const std::lock_guard lock(watcher_->mutex_);
  self_ = watcher_->subscribers_.insert(watcher_->subscribers_.end(), Subscriber{interest});
}

Watcher::Subscription::~Subscription() {
  const std::lock_guard lock(watcher_->mutex_);
  const std::unordered_set<Notifier::Watch> watches = std::move(self_->watches);
  watcher_->subscribers_.erase(self_);
  if (watcher_->subscribers_.empty()) {
    watcher_->notifier_ = {};
    return;
  }
  for (const Notifier::Watch watch : watches) watcher_->releaseIfUnused(watch);
}

std::optional<Notifier::Watch> Watcher::Subscription::add(const Path& folder) {
  const std::lock_guard lock(watcher_->mutex_);
  const std::optional<Notifier::Watch> watch = watcher_->notifier_.add(folder, self_->interest);
  if (watch) self_->watches.insert(*watch);
  return watch;
}

void Watcher::Subscription::remove(Notifier::Watch watch) {
  const std::lock_guard lock(watcher_->mutex_);
  self_->watches.erase(watch);
  watcher_->releaseIfUnused(watch);
}

Notifier::Batch Watcher::Subscription::drain() {
  const std::lock_guard lock(watcher_->mutex_);
  watcher_->distribute(watcher_->notifier_.drain());
  return std::exchange(self_->waiting, {});
}

int Watcher::fd() {
  const std::lock_guard lock(mutex_);
  return notifier_.fd();
}

void Watcher::releaseIfUnused(Notifier::Watch watch) {
  const auto holdsIt = [&](const Subscriber& one) { return one.watches.contains(watch); };
  if (std::ranges::none_of(subscribers_, holdsIt)) notifier_.remove(watch);
}

void Watcher::distribute(const Notifier::Batch& batch) {
  for (auto& [interest, watches, waiting] : subscribers_) {
    for (const Notifier::Notice& notice : batch.notices) {
      const bool wanted = interest == Interest::contents || !notice.isWrite;
      if (wanted && watches.contains(notice.watch)) waiting.notices.push_back(notice);
    }
    if (batch.overflowed || waiting.overflowed || waiting.notices.size() > Notifier::maxNotices) {
      waiting = {.overflowed = true};
    }
  }
}

std::shared_ptr<Watcher> Watchers::of(const Path& root) {
  const std::lock_guard lock(mutex_);
  std::erase_if(byRoot_, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<Watcher> watcher = byRoot_[root].lock();
  if (!watcher) {
    const bool isOverlay = underlay_ && underlay_->root == root;
    byRoot_[root] = watcher = std::make_shared<Watcher>(isOverlay ? underlay_ : std::nullopt);
  }
  return watcher;
}

}  // namespace lockstep::tree
