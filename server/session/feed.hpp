#pragma once

#include <deque>
#include <string>
#include <variant>

#include "base/async/sync.hpp"
#include "server/session/listener.hpp"

namespace lockstep::session {

/// Hands one session's events and deltas to the front end in order, joining deltas that come fast.
class Feed {
 public:
  Feed(std::string sessionId, Listener& listener)
      : sessionId_(std::move(sessionId)), listener_(listener) {}

  void addEvent(events::Event event, journal::Entry entry);
  void addDelta(call::DeltaKind kind, std::string_view text, const std::string& callId);

  /// Nothing is delivered in between, so that a turn's end is shown only once it is durable.
  void pause() { paused_ = true; }
  void resume();
  /// Ends once the events so far have been delivered.
  Task<> caughtUp();

 private:
  struct Logged {
    events::Event event;
    journal::Entry entry;
  };
  struct Delta {
    call::DeltaKind kind;
    std::string callId;
    std::string text;
    size_t droppedBytes = 0;
  };

  Delta& deltaToExtend(call::DeltaKind kind, const std::string& callId);
  void deliverDeltasWhenCalm();
  void deliver();

  std::string sessionId_;
  Listener& listener_;
  std::deque<std::variant<Logged, Delta>> waiting_;
  async::Timer throttle_;
  async::Condition resumed_;
  bool paused_ = false;
  bool delivering_ = false;
};

}  // namespace lockstep::session
