#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <type_traits>
#include <vector>

#include "base/async/task.hpp"

/// The process's one event loop. Everything here belongs to its thread, except `post`. Request a
/// stop on that thread too; any thread may poll a token.
namespace lockstep::async {

using Duration = std::chrono::steady_clock::duration;

/// Runs the loop until `main` ends, and rethrows what it threw.
void run(Task<> main);

template <typename T>
T run(Task<T> main) {
  std::optional<T> result;
  run([](Task<T> task, std::optional<T>& into) -> Task<> { into.emplace(co_await task); }(
                                                   std::move(main), result));
  return std::move(result).value();
}

/// Ends the threads behind `offload`. Call it before `main` returns: after that, OpenSSL and other
/// libraries that those threads use are torn down.
void stopPool();

/// Starts the task now and lets it run on alone; what it throws goes to stderr. It must own all
/// that it uses. Prefer a `TaskGroup`, which can be waited for.
void detach(Task<> task);

/// Queues the action on the loop. Safe from any thread.
void post(std::function<void()> action);

/// Lets everything else that is ready run first.
Task<> yield();

/// Throws `Cancelled` if stopped first.
Task<> sleep(Duration duration, std::stop_token stop = {});

void throwIfCancelled(const std::stop_token& stop);

/// Each lane has threads of its own, so work in one never waits behind work in another.
enum class Lane {
  general,
  /// Work that makes data durable. A turn cannot go on or end until it is done.
  sync,
  /// Searches and listings. A model may ask for many at once, and each may read the whole tree.
  search,
};

Task<> runOnPool(Lane lane, std::function<void()> work);

/// Runs blocking work on another thread, and returns what it returns or throws. The caller stays
/// suspended until then, so the work may capture its locals by reference.
template <typename Work>
Task<std::invoke_result_t<Work&>> offload(Lane lane, Work work) {
  using Result = std::invoke_result_t<Work&>;
  if constexpr (std::is_void_v<Result>) {
    co_await runOnPool(lane, std::ref(work));
  } else {
    std::optional<Result> result;
    const auto keep = [&] { result.emplace(work()); };
    co_await runOnPool(lane, std::ref(keep));
    co_return std::move(result).value();
  }
}

/// For work that is usually too small to be worth a change of thread.
template <typename Work>
Task<std::invoke_result_t<Work&>> offloadIf(bool slow, Work work) {
  if (!slow) co_return work();
  co_return co_await offload(Lane::general, std::ref(work));
}

template <typename Work>
Task<std::invoke_result_t<Work&>> offload(Work work) {
  return offload(Lane::general, std::move(work));
}

/// Calls an action once after a delay, unless it is restarted, cancelled or destroyed first.
class Timer {
 public:
  Timer();
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer();

  void start(Duration delay, std::function<void()> action);
  void cancel();
  bool pending() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// While it lives, the signals are delivered to the action on the loop.
class SignalWatch {
 public:
  SignalWatch(const std::vector<int>& signals, std::function<void(int)> action);
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;
  ~SignalWatch();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace lockstep::async
