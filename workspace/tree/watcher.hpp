#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_set>

#include "workspace/tree/notifier.hpp"
#include "workspace/tree/underlay.hpp"

namespace lockstep::tree {

/// The kernel's watches on one root, shared by all the indexes of that root, so that a folder costs
/// one watch however many of them follow it. Each index has a `Subscription`, which it may use on
/// its own thread.
class Watcher {
  struct Subscriber {
    Interest interest;
    std::unordered_set<Notifier::Watch> watches;
    /// What was drained on another subscriber's behalf.
    Notifier::Batch waiting;
  };

 public:
  /// Works like a `Notifier` of its own.
  class Subscription {
   public:
    Subscription(std::shared_ptr<Watcher> watcher, Interest interest);
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;
    ~Subscription();

    std::optional<Notifier::Watch> add(const Path& folder);
    void remove(Notifier::Watch watch);
    Notifier::Batch drain();

   private:
    std::shared_ptr<Watcher> watcher_;
    std::list<Subscriber>::iterator self_;
  };

  explicit Watcher(std::optional<Underlay> underlay = {}) : underlay_(std::move(underlay)) {}

  /// Null unless the root is an overlay.
  const Underlay* underlay() const { return underlay_ ? &*underlay_ : nullptr; }
  /// As `Notifier::fd`.
  int fd();

 private:
  void releaseIfUnused(Notifier::Watch watch);
  void distribute(const Notifier::Batch& batch);

  std::optional<Underlay> underlay_;
  std::mutex mutex_;
  Notifier notifier_;
  std::list<Subscriber> subscribers_;
};

/// Hands out one watcher for each root. Safe from any thread.
class Watchers {
 public:
  /// The watcher lives as long as something holds it.
  std::shared_ptr<Watcher> of(const Path& root);
  /// Call it before that root's watcher is first asked for.
  void setUnderlay(Underlay underlay) { underlay_ = std::move(underlay); }

 private:
  std::optional<Underlay> underlay_;
  std::mutex mutex_;
  std::map<Path, std::weak_ptr<Watcher>> byRoot_;
};

}  // namespace lockstep::tree
