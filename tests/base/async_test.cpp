#include <doctest/doctest.h>

#include <array>
#include <atomic>
#include <future>
#include <thread>

#include "base/async/stream.hpp"
#include "base/async/sync.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep::async {
namespace {

using namespace std::chrono_literals;

Task<int> one() { co_return 1; }

Task<> appendUnderLock(Mutex& mutex, std::string& log, char name, std::stop_token stop = {}) {
  try {
    const Mutex::Guard guard = co_await mutex.lock(stop);
    log += name;
    co_await yield();
    log += name;
  } catch (const Cancelled&) {
    log += '-';
  }
}

Task<> writeThenClose(Fd fd, std::string bytes) {
  Stream stream(std::move(fd));
  co_await stream.writeAll(bytes);
}

TEST_CASE("a long loop of tasks that never wait does not grow the stack") {
  const auto sum = []() -> Task<int> {
    int total = 0;
    for (int step = 0; step < 300'000; ++step) total += co_await one();
    co_return total;
  };
  CHECK(run(sum()) == 300'000);
}

TEST_CASE("offloaded work runs on another thread and hands back its failure") {
  CHECK(run(offload([] { return std::this_thread::get_id(); })) != std::this_thread::get_id());
  CHECK(testing::failureOf([] { run(offload([] { throw Failure(Fault::denied, "no"); })); }) ==
        "denied: no");
}

TEST_CASE("a sync waits neither for searches nor for other work, however many there are") {
  std::promise<void> release;
  const std::shared_future<void> released = release.get_future();
  std::atomic<int> gaveUp = 0;
  const auto block = [&] { gaveUp += released.wait_for(10s) == std::future_status::ready ? 0 : 1; };
  const auto overtake = [&]() -> Task<> {
    TaskGroup blocked;
    for (int count = 0; count < 16; ++count) blocked.spawn(offload(Lane::search, block));
    co_await offload([] {});
    for (int count = 0; count < 16; ++count) blocked.spawn(offload(block));
    co_await offload(Lane::sync, [&] { release.set_value(); });
    co_await blocked.join();
  };
  run(overtake());
  CHECK(gaveUp == 0);
}

TEST_CASE("a deadline cancels a wait and tells a timeout from a stop") {
  const Deadline timed({}, 1ms);
  CHECK_THROWS_AS(run(sleep(1h, timed.token())), Cancelled);
  CHECK(timed.expired());

  std::stop_source parent;
  const Deadline stopped(parent.get_token(), 1h);
  post([&] { parent.request_stop(); });
  CHECK_THROWS_AS(run(sleep(1h, stopped.token())), Cancelled);
  CHECK_FALSE(stopped.expired());
}

TEST_CASE("a mutex admits one coroutine at a time, in order") {
  Mutex mutex;
  std::string log;
  TaskGroup group;
  for (const char name : {'a', 'b', 'c'}) group.spawn(appendUnderLock(mutex, log, name));
  run(group.join());
  CHECK(log == "aabbcc");
}

TEST_CASE("a mutex lets no latecomer in first, and passes by a waiter that was stopped") {
  Mutex mutex;
  std::string log;
  TaskGroup group;
  std::stop_source impatient;
  Mutex::Guard first = run(mutex.lock());
  group.spawn(appendUnderLock(mutex, log, 'a', impatient.get_token()));
  group.spawn(appendUnderLock(mutex, log, 'b'));
  impatient.request_stop();
  first.reset();
  group.spawn(appendUnderLock(mutex, log, 'c'));
  run(group.join());
  CHECK(log == "-bbcc");
  CHECK_FALSE(mutex.locked());
}

TEST_CASE("a stream carries more than a pipe holds, also after a cancelled read") {
  Pipe pipe = Pipe::open();
  Stream reader(std::move(pipe.read));
  std::array<char, 4096> buffer{};
  const Deadline soon({}, 1ms);
  CHECK_THROWS_AS(run(reader.readSome(buffer, soon.token())), Cancelled);

  const std::string sent(300'000, 'x');
  detach(writeThenClose(std::move(pipe.write), sent));
  std::string received;
  while (const size_t count = run(reader.readSome(buffer))) received.append(buffer.data(), count);
  CHECK(received == sent);
}

}  // namespace
}  // namespace lockstep::async
