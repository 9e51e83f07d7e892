#include "base/async/scope.hpp"

#include <doctest/doctest.h>

#include <string>

#include "base/failure.hpp"

namespace lockstep::async {
namespace {

Task<int> stepThatGives(std::string& trace, char name, bool fails = false) {
  co_await yield();
  trace += name;
  if (fails) throw Failure(Fault::ioError, std::string(1, name));
  co_return 7;
}

Task<> step(std::string& trace, char name, bool fails = false) {
  co_await stepThatGives(trace, name, fails);
}

Task<> waitForCancel(std::string& trace, std::stop_token stop) {
  Condition never;
  co_await finally(never.wait(stop), step(trace, 'w'));
}

TEST_CASE("finally cleans up after the work, whether it returns or throws") {
  std::string trace;
  CHECK(run(finally(stepThatGives(trace, 'a'), step(trace, 'b'))) == 7);
  CHECK_THROWS_WITH(run(finally(step(trace, 'c', true), step(trace, 'd'))), "c");
  CHECK(trace == "abcd");
}

TEST_CASE("onFailure cleans up only after a failure") {
  std::string trace;
  CHECK(run(onFailure(stepThatGives(trace, 'a'), step(trace, 'b'))) == 7);
  CHECK_THROWS_WITH(run(onFailure(step(trace, 'c', true), step(trace, 'd'))), "c");
  CHECK(trace == "acd");
}

TEST_CASE("a scope cancels and joins its tasks when its body ends") {
  for (const bool fails : {false, true}) {
    std::string trace;
    const ScopeBody body = [&](TaskScope& scope) -> Task<> {
      scope.spawn(waitForCancel(trace, scope.token()));
      co_await step(trace, 'b', fails);
    };
    if (fails) CHECK_THROWS_WITH(run(withScope({}, body)), "b");
    if (!fails) run(withScope({}, body));
    CHECK(trace == "bw");
  }
}

TEST_CASE("a task that fails cancels its scope, and is what the scope throws") {
  std::string trace;
  const ScopeBody body = [&](TaskScope& scope) -> Task<> {
    scope.spawn(step(trace, 't', true));
    co_await waitForCancel(trace, scope.token());
  };
  CHECK_THROWS_WITH(run(withScope({}, body)), "t");
  CHECK(trace == "tw");
}

}  // namespace
}  // namespace lockstep::async
