#pragma once

#include <stop_token>
#include <string>

#include "server/call/session_context.hpp"
#include "server/journal/log.hpp"

namespace lockstep::session {

std::string_view deltaKindName(call::DeltaKind kind);

/// A front end, as sessions see it. It may call back into a session from any of these.
class Listener {
 public:
  Listener() = default;
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  virtual ~Listener() = default;

  /// `event` is as it was logged, so its large strings are references.
  virtual void onEvent(const std::string& sessionId, const events::Event& event,
                       const journal::Entry& entry) = 0;
  virtual void onDelta(const std::string& sessionId, call::DeltaKind kind, std::string_view text,
                       const std::string& callId) = 0;
  /// The turn has ended, but not even its `turn.finished` could be logged.
  virtual void onLogLost(const std::string& sessionId, const std::string& turnId,
                         const std::string& message) = 0;

  /// While it is, deltas are held back and a turn waits before its next step.
  virtual bool congested() const { return false; }
  virtual Task<> drained(std::stop_token /*stop*/) { co_return; }
};

}  // namespace lockstep::session
