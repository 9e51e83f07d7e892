#include "base/async/scope.hpp"

#include "base/failure.hpp"

namespace lockstep::async {

Task<> TaskScope::guard(Task<> task) {
  try {
    co_await task;
  } catch (const Cancelled&) {
    co_return;
  } catch (...) {
    if (!error_) error_ = std::current_exception();
    cancellation_.stop();
  }
}

Task<> withScope(std::stop_token stop, const ScopeBody& body) {
  TaskScope scope(stop);
  const auto cancelAndJoin = [&]() -> Task<> {
    scope.cancellation_.stop();
    co_await scope.join();
    // A task's failure comes first, since it may be why the body was cancelled.
    if (scope.error_) std::rethrow_exception(scope.error_);
  };
  co_await finally(body(scope), cancelAndJoin());
}

}  // namespace lockstep::async
