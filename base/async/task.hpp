#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

namespace lockstep {

template <typename T>
class Task;

namespace detail {

struct PromiseBase {
  struct Finish : std::suspend_always {
    std::coroutine_handle<> next;
    std::coroutine_handle<> await_suspend(std::coroutine_handle<> /*self*/) const noexcept {
      return next;
    }
  };

  std::coroutine_handle<> continuation = std::noop_coroutine();
  std::exception_ptr error;

  static std::suspend_always initial_suspend() noexcept { return {}; }
  Finish final_suspend() const noexcept { return {{}, continuation}; }
  void unhandled_exception() noexcept { error = std::current_exception(); }
};

template <typename T>
struct Promise : PromiseBase {
  std::optional<T> value;

  Task<T> get_return_object() { return Task<T>(*this); }
  void return_value(T result) { value.emplace(std::move(result)); }
  T take() {
    if (error) std::rethrow_exception(error);
    return std::move(value).value();
  }
};

template <>
struct Promise<void> : PromiseBase {
  Task<void> get_return_object();
  void return_void() const noexcept {}
  void take() const {
    if (error) std::rethrow_exception(error);
  }
};

}  // namespace detail

/// A coroutine that starts when awaited and always runs on the event loop's thread.
///
/// It stands in for `asio::awaitable` so that only `base/async` pays for compiling asio.
///
/// g++ 12 destroys twice the members of an aggregate or lambda that is built inside a `co_await`
/// expression. Give such a value a name first; a lambda that captures only references is safe.
template <typename T = void>
class [[nodiscard]] Task {
 public:
  using promise_type = detail::Promise<T>;

  explicit Task(promise_type& promise) : handle_(Handle::from_promise(promise)) {}
  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  Task& operator=(Task&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  ~Task() {
    if (handle_) handle_.destroy();
  }

  static bool await_ready() noexcept { return false; }
  bool await_suspend(std::coroutine_handle<> caller) {
    // A task that never waits returns here, so a long loop of them cannot grow the stack.
    handle_.resume();
    if (handle_.done()) return false;
    handle_.promise().continuation = caller;
    return true;
  }
  T await_resume() { return handle_.promise().take(); }

 private:
  using Handle = std::coroutine_handle<promise_type>;
  Handle handle_;
};

inline Task<void> detail::Promise<void>::get_return_object() { return Task<void>(*this); }

}  // namespace lockstep
