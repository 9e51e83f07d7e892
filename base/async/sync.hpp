#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "base/async/loop.hpp"

/// Ways for coroutines on the loop to wait for each other. None is for use between threads.
namespace lockstep::async {

/// Use as `while (!ready) co_await changed.wait(stop);`.
class Condition {
 public:
  /// Ends at the next `notify`. Throws `Cancelled` if stopped first.
  Task<> wait(std::stop_token stop = {});
  /// The waiters resume later on the loop, never inside this call.
  void notify();

 private:
  struct Waiter;
  std::vector<std::shared_ptr<Waiter>> waiters_;
};

/// A value that arrives later, for one taker.
template <typename T>
class Deferred {
 public:
  /// Only the first value counts.
  void set(T value) {
    if (!value_) value_.emplace(std::move(value));
    arrived_.notify();
  }
  bool isSet() const { return value_.has_value(); }

  Task<T> take(std::stop_token stop = {}) {
    while (!value_) co_await arrived_.wait(stop);
    co_return std::move(*value_);
  }

 private:
  std::optional<T> value_;
  Condition arrived_;
};

/// Keeps coroutines out of a section that spans waits. They get in by the order of their coming.
class Mutex {
  struct Unlock {
    void operator()(Mutex* mutex) const;
  };

 public:
  using Guard = std::unique_ptr<Mutex, Unlock>;

  Task<Guard> lock(std::stop_token stop = {});
  bool locked() const { return locked_; }

 private:
  bool locked_ = false;
  /// A waiter that was stopped has let go of its entry.
  std::deque<std::weak_ptr<Deferred<Guard>>> waiting_;
};

/// Tasks that run side by side and may use their owner: the owner awaits `join` before it dies.
class TaskGroup {
 public:
  /// Starts the task now. What it throws goes to stderr.
  void spawn(Task<> task);
  Task<> join();
  bool empty() const { return running_ == 0; }

 private:
  Task<> track(Task<> task);

  size_t running_ = 0;
  Condition finished_;
};

/// A stop token that follows its parent, and also stops on request or when its time is up.
class Deadline {
 public:
  /// With no time limit.
  explicit Deadline(const std::stop_token& parent);
  Deadline(const std::stop_token& parent, Duration limit);

  std::stop_token token() const { return source_.get_token(); }
  void stop() { source_.request_stop(); }
  /// Starts the clock again.
  void restart(Duration limit);
  /// Whether it was the clock that stopped it.
  bool expired() const { return expired_; }

 private:
  std::stop_source source_;
  std::stop_callback<std::function<void()>> followParent_;
  Timer timer_;
  bool expired_ = false;
};

}  // namespace lockstep::async
