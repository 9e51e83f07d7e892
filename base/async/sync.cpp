#include "base/async/sync.hpp"

#include "base/failure.hpp"
#include "base/scope_exit.hpp"

namespace lockstep::async {

struct Condition::Waiter {
  std::coroutine_handle<> suspended;
  bool notified = false;

  void wake() {
    if (suspended) post(std::exchange(suspended, nullptr));
  }
};

Task<> Condition::wait(std::stop_token stop) {
  struct Park : std::suspend_always {
    Waiter* waiter;
    void await_suspend(std::coroutine_handle<> caller) const { waiter->suspended = caller; }
  };

  throwIfCancelled(stop);
  // Waiters that were stopped are dropped here: they may outlive the condition, so cannot do it.
  std::erase_if(waiters_, [](const auto& waiter) { return !waiter->suspended; });
  const auto waiter = std::make_shared<Waiter>();
  waiters_.push_back(waiter);
  const auto wake = [target = waiter.get()] { target->wake(); };
  const std::stop_callback onStop(stop, wake);
  const Park park{{}, waiter.get()};
  co_await park;
  if (!waiter->notified) throw Cancelled();
}

void Condition::notify() {
  for (const auto& waiter : std::exchange(waiters_, {})) {
    if (!waiter->suspended) continue;
    waiter->notified = true;
    waiter->wake();
  }
}

Task<Mutex::Guard> Mutex::lock(std::stop_token stop) {
  if (!std::exchange(locked_, true)) co_return Guard(this);
  // If the guard arrives as the wait is stopped, it is dropped with this, and so passed on.
  const auto turn = std::make_shared<Deferred<Guard>>();
  waiting_.push_back(turn);
  co_return co_await turn->take(stop);
}

void Mutex::Unlock::operator()(Mutex* mutex) const {
  while (!mutex->waiting_.empty()) {
    const std::shared_ptr<Deferred<Guard>> next = mutex->waiting_.front().lock();
    mutex->waiting_.pop_front();
    if (!next) continue;
    next->set(Guard(mutex));
    return;
  }
  mutex->locked_ = false;
}

void TaskGroup::spawn(Task<> task) { detach(track(std::move(task))); }

Task<> TaskGroup::track(Task<> task) {
  ++running_;
  const ScopeExit done([this] {
    if (--running_ == 0) finished_.notify();
  });
  co_await task;
}

Task<> TaskGroup::join() {
  while (running_ > 0) co_await finished_.wait();
}

Deadline::Deadline(const std::stop_token& parent) : followParent_(parent, [this] { stop(); }) {}

Deadline::Deadline(const std::stop_token& parent, Duration limit) : Deadline(parent) {
  restart(limit);
}

void Deadline::restart(Duration limit) {
  timer_.start(limit, [this] {
    if (source_.stop_requested()) return;
    expired_ = true;
    stop();
  });
}

}  // namespace lockstep::async
