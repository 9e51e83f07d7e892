#include <doctest/doctest.h>

#include <numeric>

#include "server/api/feed.hpp"
#include "server/api/host.hpp"
#include "server/config/load.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep::api {
namespace {

struct Follower final : Subscriber {
  void onEvent(const Delivery& delivery) override { seqs.push_back(delivery.event.seq); }
  void onDelta(const std::string& /*sessionId*/, const events::Delta& delta) override {
    text += delta.text;
  }
  void onLogLost(const std::string& /*sessionId*/, const std::string& /*turnId*/,
                 const std::string& message) override {
    FAIL_CHECK(message);
  }
  bool congested() const override { return stalled; }
  Task<> drained(std::stop_token stop) override {
    while (stalled) co_await resumed.wait(stop);
  }
  void resume() {
    stalled = false;
    resumed.notify();
  }

  std::vector<int64_t> seqs;
  std::string text;
  bool stalled = false;
  async::Condition resumed;
};

std::vector<int64_t> seqsAfter(int64_t after, int64_t last) {
  std::vector<int64_t> seqs(static_cast<size_t>(last - after));
  std::iota(seqs.begin(), seqs.end(), after + 1);
  return seqs;
}

struct OpenSession {
  testing::Scratch folder;
  Path root = folder.write("project/a.txt", "").parent_path();
  config::Paths paths{folder / "home", folder / "state", folder / "config", folder / "policy"};
  session::Sessions sessions{
      paths, config::loadSettings(paths, root, {{"sandbox", {{"backend", "none"}}}}), {root}};
  std::shared_ptr<session::Session> session;
  async::TaskGroup tasks;
  Follower quick;
  Follower slow;

  session::Recorder& log() const { return session->recorder(); }
  int64_t lastSeq() const { return log().log().lastSeq(); }
  Subscription follow(Follower& follower, int64_t afterSeq) {
    return Subscription(Feed::start(sessions, session, {afterSeq}, follower, tasks));
  }
  void run(const std::function<Task<>()>& body) {
    const auto whole = [&]() -> Task<> {
      const Options defaults;
      session = co_await sessions.create(defaults);
      co_await body();
      co_await sessions.shutdown();
      co_await tasks.join();
    };
    async::run(whole());
  }
};

TEST_CASE_FIXTURE(OpenSession,
                  "a late subscriber gets the log, then the reply so far, then the rest") {
  run([this]() -> Task<> {
    log().stream(events::DeltaKind::text, "Half", {});
    const Subscription subscription = follow(quick, 1);
    log().notice(events::Level::info, "while it reads");
    co_await subscription.caughtUp({});
    CHECK(quick.text == "Half");
    log().stream(events::DeltaKind::text, " done", {});
    log().notice(events::Level::info, "live");
    CHECK(quick.text == "Half done");
    CHECK(quick.seqs == seqsAfter(1, lastSeq()));
  });
}

TEST_CASE_FIXTURE(OpenSession, "a stalled subscriber holds up no other, and misses no event") {
  run([this]() -> Task<> {
    const int64_t start = lastSeq();
    const Subscription stalled = follow(slow, start);
    const Subscription reading = follow(quick, start);
    slow.stalled = true;
    for (int count = 0; count < 50; ++count) {
      co_await log().awaitReader({});
      log().notice(events::Level::info, "news");
    }
    CHECK(quick.seqs == seqsAfter(start, start + 50));
    CHECK(slow.seqs.empty());
    slow.resume();
    co_await stalled.caughtUp({});
    CHECK(slow.seqs == quick.seqs);
  });
}

TEST_CASE_FIXTURE(OpenSession, "a turn waits for its only subscriber, until that one leaves") {
  run([this]() -> Task<> {
    Subscription subscription = follow(slow, lastSeq());
    slow.stalled = true;
    bool wentOn = false;
    const auto step = [&]() -> Task<> {
      co_await log().awaitReader({});
      wentOn = true;
    };
    tasks.spawn(step());
    log().notice(events::Level::info, "sent all the same");
    co_await async::yield();
    CHECK(!wentOn);
    subscription = {};
    co_await tasks.join();
    CHECK(wentOn);
    log().notice(events::Level::info, "not sent");
    CHECK(slow.seqs == std::vector{lastSeq() - 1});
  });
}

}  // namespace
}  // namespace lockstep::api
