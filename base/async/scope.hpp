#pragma once

#include <exception>
#include <functional>
#include <stop_token>
#include <type_traits>

#include "base/async/sync.hpp"

/// Clean-up that has to wait. A destructor cannot, and C++ allows no `co_await` in a `catch`.
/// A task starts only when it is awaited, so `finally(run(), close())` closes after it has run.
namespace lockstep::async {

/// Awaits `work`, and `cleanUp` only if that threw. What `work` threw is then thrown again.
template <typename T>
Task<T> onFailure(Task<T> work, Task<> cleanUp) {
  std::exception_ptr error;
  try {
    co_return co_await work;
  } catch (...) {
    error = std::current_exception();
  }
  co_await cleanUp;
  std::rethrow_exception(error);
}

/// Awaits a task that its caller keeps, and may await itself if this one is never started.
inline Task<> awaitInPlace(Task<>& task) { co_await std::move(task); }

/// Awaits `work`, and then `cleanUp` however that ended.
template <typename T>
Task<T> finally(Task<T> work, Task<> cleanUp) {
  if constexpr (std::is_void_v<T>) {
    co_await onFailure(std::move(work), awaitInPlace(cleanUp));
    co_await cleanUp;
  } else {
    T result = co_await onFailure(std::move(work), awaitInPlace(cleanUp));
    co_await cleanUp;
    co_return result;
  }
}

/// Tasks that run beside the body of `withScope`, and so may use its caller's locals.
class TaskScope {
 public:
  /// Starts the task now. If it fails, the others are cancelled, and `withScope` throws its error.
  void spawn(Task<> task) { tasks_.spawn(guard(std::move(task))); }
  /// Stops when the body ends, a task fails, or the parent token stops.
  std::stop_token token() const { return cancellation_.token(); }
  /// Waits for the tasks without cancelling them.
  Task<> join() { return tasks_.join(); }

 private:
  friend Task<> withScope(std::stop_token stop, const std::function<Task<>(TaskScope&)>& body);

  explicit TaskScope(const std::stop_token& parent) : cancellation_(parent) {}
  Task<> guard(Task<> task);

  Deadline cancellation_;
  TaskGroup tasks_;
  std::exception_ptr error_;
};

using ScopeBody = std::function<Task<>(TaskScope&)>;

/// Awaits the body, then cancels the tasks that it spawned and waits for them to end.
Task<> withScope(std::stop_token stop, const ScopeBody& body);

}  // namespace lockstep::async
