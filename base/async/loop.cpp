#include "base/async/loop.hpp"

#include <asio/executor_work_guard.hpp>
#include <asio/post.hpp>
#include <asio/signal_set.hpp>
#include <asio/steady_timer.hpp>
#include <asio/thread_pool.hpp>
#include <cstdio>
#include <map>

#include "base/async/context.hpp"
#include "base/async/sync.hpp"
#include "base/failure.hpp"

namespace lockstep::async {
namespace {

constexpr size_t threadsPerLane = 4;

std::map<Lane, asio::thread_pool>& startedPools() {
  static std::map<Lane, asio::thread_pool> pools;
  return pools;
}

asio::thread_pool& poolOf(Lane lane) {
  // Made on first use, to keep threads off the start-up path.
  return startedPools().try_emplace(lane, threadsPerLane).first->second;
}

struct Detached {
  struct promise_type {
    static Detached get_return_object() { return {}; }
    static std::suspend_never initial_suspend() noexcept { return {}; }
    static std::suspend_never final_suspend() noexcept { return {}; }
    static void return_void() {}
    static void unhandled_exception() { std::terminate(); }
  };
};

Detached runAlone(Task<> task) {
  try {
    co_await task;
  } catch (const Cancelled&) {
    co_return;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "lockstep: %s\n", error.what());
  }
}

Task<> runThenStop(Task<> main, std::exception_ptr& error) {
  try {
    co_await yield();
    co_await main;
  } catch (...) {
    error = std::current_exception();
  }
  context().stop();
}

struct NextRound : std::suspend_always {
  static void await_suspend(std::coroutine_handle<> caller) { post(caller); }
};

struct OnPool : std::suspend_always {
  Lane lane;
  std::function<void()>* work;
  std::exception_ptr* error;

  void await_suspend(std::coroutine_handle<> caller) const {
    asio::post(poolOf(lane), [*this, caller] {
      try {
        (*work)();
      } catch (...) {
        *error = std::current_exception();
      }
      post(caller);
    });
  }
};

}  // namespace

asio::io_context& context() {
  static asio::io_context loop(1);
  return loop;
}

void run(Task<> main) {
  std::exception_ptr error;
  const auto keepRunning = asio::make_work_guard(context());
  context().restart();
  detach(runThenStop(std::move(main), error));
  context().run();
  if (error) std::rethrow_exception(error);
}

void stopPool() { startedPools().clear(); }

void detach(Task<> task) { runAlone(std::move(task)); }

void post(std::function<void()> action) { asio::post(context(), std::move(action)); }

Task<> yield() { co_await NextRound{}; }

Task<> sleep(Duration duration, std::stop_token stop) {
  Condition elapsed;
  Timer timer;
  timer.start(duration, [&] { elapsed.notify(); });
  co_await elapsed.wait(std::move(stop));
}

void throwIfCancelled(const std::stop_token& stop) {
  if (stop.stop_requested()) throw Cancelled();
}

Task<> runOnPool(Lane lane, std::function<void()> work) {
  std::exception_ptr error;
  const OnPool hop{{}, lane, &work, &error};
  co_await hop;
  if (error) std::rethrow_exception(error);
}

struct Timer::State {
  asio::steady_timer timer{context()};
  std::function<void()> action;
  // asio cannot recall a wait that has already expired, so each one checks that it is the latest.
  uint64_t generation = 0;
};

Timer::Timer() : state_(std::make_shared<State>()) {}

Timer::~Timer() { cancel(); }

void Timer::start(Duration delay, std::function<void()> action) {
  state_->action = std::move(action);
  state_->timer.expires_after(delay);
  state_->timer.async_wait([state = state_, generation = ++state_->generation](std::error_code) {
    if (generation == state->generation) std::exchange(state->action, nullptr)();
  });
}

void Timer::cancel() {
  ++state_->generation;
  state_->action = nullptr;
  state_->timer.cancel();
}

bool Timer::pending() const { return static_cast<bool>(state_->action); }

struct SignalWatch::State : std::enable_shared_from_this<State> {
  asio::signal_set signals{context()};
  std::function<void(int)> action;
  bool watching = true;

  void awaitNext() {
    signals.async_wait([self = shared_from_this()](std::error_code error, int signal) {
      if (error || !self->watching) return;
      self->awaitNext();
      self->action(signal);
    });
  }
};

SignalWatch::SignalWatch(const std::vector<int>& signals, std::function<void(int)> action)
    : state_(std::make_shared<State>()) {
  for (const int signal : signals) state_->signals.add(signal);
  state_->action = std::move(action);
  state_->awaitNext();
}

SignalWatch::~SignalWatch() {
  state_->watching = false;
  // Neither can fail for signals that were added.
  state_->signals.clear();
  state_->signals.cancel();
}

}  // namespace lockstep::async
