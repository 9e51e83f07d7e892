#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "base/async/task.hpp"
#include "server/events/delta.hpp"
#include "server/events/event.hpp"

namespace lockstep::api {

/// An event on its way to a front end. Its large strings are references: see `Host::restore`.
struct Delivery {
  const std::string& sessionId;
  const events::Event& event;
  /// The bytes that were logged, and their hash.
  const std::string& encoded;
  const std::string& hash;
  /// It is read from the log, so the deltas that led to it were not sent.
  bool replayed = false;
  /// What an event of an old log lacks, or null. `event` has these members, and `encoded` has not.
  Json derived;
};

/// A front end that follows sessions. It may call back into the host from any of these.
class Subscriber {
 public:
  Subscriber() = default;
  Subscriber(const Subscriber&) = delete;
  Subscriber& operator=(const Subscriber&) = delete;
  virtual ~Subscriber() = default;

  virtual void onEvent(const Delivery& delivery) = 0;
  virtual void onDelta(const std::string& sessionId, const events::Delta& delta) = 0;
  /// The turn has ended, but not even its `turn.finished` could be logged.
  virtual void onLogLost(const std::string& sessionId, const std::string& turnId,
                         const std::string& message) = 0;
  /// For the user of this window alone, and in no log: the session's holder is not answering.
  virtual void onWarning(const std::string& /*sessionId*/, const std::string& /*message*/) {}

  /// Whether it puts a `question.asked` to the user. If none does, the model cannot ask.
  virtual bool answersQuestions(const std::string& /*sessionId*/) const { return false; }
  /// The session has closed, so nothing more comes, not even what was still to be read from its
  /// log.
  virtual void onClosed(const std::string& /*sessionId*/) {}

  /// Whether the front end has too much unsent output. While it has, its deltas are held back. A
  /// turn pauses only if every subscriber is congested. Otherwise this one falls behind, and later
  /// catches up from the log.
  virtual bool congested() const { return false; }
  virtual Task<> drained(std::stop_token /*stop*/) { co_return; }
};

class Feed;
class Follower;

/// Ends a subscription when it is destroyed. One also ends when its session closes.
class Subscription {
 public:
  Subscription() = default;
  explicit Subscription(std::weak_ptr<Feed> feed) : feed_(std::move(feed)) {}
  explicit Subscription(std::shared_ptr<Follower> follower) : follower_(std::move(follower)) {}
  Subscription(Subscription&& other) noexcept = default;
  Subscription& operator=(Subscription other) noexcept {
    feed_.swap(other.feed_);
    follower_.swap(other.follower_);
    return *this;
  }
  ~Subscription();

  /// Ends once the events that were in the log have been delivered, or the subscription has ended.
  /// Throws if the log could not be read; later events still come.
  Task<> caughtUp(std::stop_token stop) const;

 private:
  std::weak_ptr<Feed> feed_;
  /// In its place, for a session that another process holds.
  std::shared_ptr<Follower> follower_;
};

}  // namespace lockstep::api
