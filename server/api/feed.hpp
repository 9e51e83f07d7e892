#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <variant>

#include "server/api/subscriber.hpp"
#include "server/session/sessions.hpp"

namespace lockstep::api {

/// How far a subscriber has got in a session.
struct FeedPosition {
  int64_t seq = 0;
  /// How much of the current reply has been delivered, so that catching up repeats none of it.
  size_t reasoningBytes = 0;
  size_t textBytes = 0;

  void count(const events::Delta& delta) {
    if (delta.kind == events::DeltaKind::reasoning) reasoningBytes += delta.text.size();
    if (delta.kind == events::DeltaKind::text) textBytes += delta.text.size();
  }
};

/// One subscriber's queue for one session. It joins deltas that come fast, and reads from the log
/// the events that the subscriber has missed. The session owns it.
class Feed final : public session::Listener, public std::enable_shared_from_this<Feed> {
 public:
  enum class Reader { own, guest };

  /// Delivers the events after `from`, then the reply so far, then all that follows. `tasks`
  /// runs the reading.
  static std::shared_ptr<Feed> start(session::Sessions& sessions,
                                     const std::shared_ptr<session::Session>& session,
                                     FeedPosition from, Subscriber& subscriber,
                                     async::TaskGroup& tasks, Reader reader = Reader::own);
  Feed(session::Sessions& sessions, const std::shared_ptr<session::Session>& session,
       FeedPosition from, Subscriber& subscriber, async::TaskGroup& tasks, Reader reader);

  void add(std::shared_ptr<const session::LoggedEvent> event) override;
  void add(events::DeltaKind kind, std::string_view text, const std::string& callId) override;
  void add(session::LostTurn turn) override;
  void deliver() override;
  void end() override;
  bool isGuest() const override { return reader_ == Reader::guest; }
  bool answersQuestions() const override { return subscriber_.answersQuestions(sessionId_); }
  bool congested() const override { return subscriber_.congested(); }
  Task<> drained(std::stop_token stop) override { return subscriber_.drained(std::move(stop)); }

  Task<> caughtUp(std::stop_token stop);
  /// Like `end`, but at the subscriber's own wish.
  void leave();

 private:
  struct JoinedDelta {
    events::Delta delta;
    size_t droppedBytes = 0;
  };
  using Item =
      std::variant<std::shared_ptr<const session::LoggedEvent>, JoinedDelta, session::LostTurn>;

  bool ended() const { return ending_.stop_requested(); }
  JoinedDelta& deltaToExtend(events::DeltaKind kind, const std::string& callId);
  void deliverAll();
  void deliverOne(Item item);
  void deliverDelta(const events::Delta& delta);
  void deliverEvent(Delivery delivery);
  void addReplySoFar();
  void fallBehind();
  Task<> catchUp(std::shared_ptr<Feed> self, std::shared_ptr<session::Session> session);
  Task<> readMissed(session::Recorder& recorder);

  session::Sessions& sessions_;
  std::weak_ptr<session::Session> session_;
  session::Broadcast& broadcast_;
  std::string sessionId_;
  Subscriber& subscriber_;
  async::TaskGroup& tasks_;
  Reader reader_;

  FeedPosition delivered_;
  std::optional<Failure> unreadable_;
  std::deque<Item> waiting_;
  /// An event is queued, so delivery skips the throttle on deltas.
  bool urgent_ = false;
  bool delivering_ = false;
  /// It is reading from the log, and queues no event or delta.
  bool behind_ = false;
  async::Timer throttle_;
  async::Condition caughtUp_;
  std::stop_source ending_;
};

}  // namespace lockstep::api
