#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "base/async/sync.hpp"
#include "server/events/delta.hpp"
#include "server/journal/log.hpp"

namespace lockstep::session {

/// An event as it was logged, so its large strings are references.
struct LoggedEvent {
  events::Event event;
  journal::Entry entry;
};

/// A turn that has ended, though not even its `turn.finished` could be logged.
struct LostTurn {
  std::string turnId;
  std::string message;
};

/// One follower's queue, as a session sees it. Adding to it never calls out: only `deliver` does.
class Listener {
 public:
  Listener() = default;
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  virtual ~Listener() = default;

  virtual void add(std::shared_ptr<const LoggedEvent> event) = 0;
  virtual void add(events::DeltaKind kind, std::string_view text, const std::string& callId) = 0;
  virtual void add(LostTurn turn) = 0;
  virtual void deliver() = 0;
  /// After this call, the listener is sent nothing more.
  virtual void end() = 0;

  /// It is in another process, so no turn waits for it.
  virtual bool isGuest() const = 0;
  virtual bool answersQuestions() const = 0;
  virtual bool congested() const = 0;
  virtual Task<> drained(std::stop_token stop) = 0;
};

/// Hands a session's events and deltas to all of its listeners, in the same order for each.
class Broadcast {
 public:
  void join(std::shared_ptr<Listener> listener);
  void leave(const Listener* listener);
  void close();
  void closeToAllButGuests();

  void send(LoggedEvent logged);
  void send(events::DeltaKind kind, std::string_view text, const std::string& callId);
  void send(const LostTurn& turn);

  /// Until `resume`, listeners deliver nothing, so that a turn's end is shown only once it is
  /// durable.
  void pause() { paused_ = true; }
  void resume();
  bool paused() const { return paused_; }
  Task<> resumed();

  /// The deltas of the reply that the model is writing, for a listener that joins late.
  const std::string& reasoningSoFar() const { return reasoning_; }
  const std::string& textSoFar() const { return text_; }

  bool anyAnswersQuestions() const;
  bool anyKeepsUp() const;
  /// Waits until the listeners have caught up. It does not wait for guests alone.
  Task<> awaitReader(std::stop_token stop);

 private:
  /// A copy, since a listener may join or leave while another is being told.
  std::vector<std::shared_ptr<Listener>> listeners() const { return listeners_; }
  void deliver() const;

  std::vector<std::shared_ptr<Listener>> listeners_;
  std::string reasoning_;
  std::string text_;
  bool paused_ = false;
  async::Condition resumed_;
  async::Condition readerChanged_;
};

/// Whether the deltas so far are complete, or void, once this event has come.
bool endsReply(const events::Event& event);

}  // namespace lockstep::session
