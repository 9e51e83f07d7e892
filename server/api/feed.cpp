#include "server/api/feed.hpp"

#include <fmt/format.h>

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "server/api/follower.hpp"
#include "server/events/messages.hpp"

namespace lockstep::api {

namespace {

constexpr std::chrono::milliseconds deltaInterval{10};
constexpr size_t waitingOutputBytes = size_t{64} << 10;

std::string_view after(std::string_view text, size_t bytes) {
  return text.substr(std::min(bytes, text.size()));
}

Task<> awaitFeed(std::shared_ptr<Feed> feed, std::shared_ptr<Follower> follower,
                 std::stop_token stop) {
  if (follower) co_await follower->caughtUp(stop);
  if (feed) co_await feed->caughtUp(stop);
}

}  // namespace

Subscription::~Subscription() {
  if (const std::shared_ptr<Feed> feed = feed_.lock()) feed->leave();
  if (follower_) follower_->leave();
}

Task<> Subscription::caughtUp(std::stop_token stop) const {
  return awaitFeed(feed_.lock(), follower_, std::move(stop));
}

Feed::Feed(session::Sessions& sessions, const std::shared_ptr<session::Session>& session,
           FeedPosition from, Subscriber& subscriber, async::TaskGroup& tasks, Reader reader)
    : sessions_(sessions),
      session_(session),
      broadcast_(session->recorder().broadcast()),
      sessionId_(session->id()),
      subscriber_(subscriber),
      tasks_(tasks),
      reader_(reader),
      delivered_(from) {}

std::shared_ptr<Feed> Feed::start(session::Sessions& sessions,
                                  const std::shared_ptr<session::Session>& session,
                                  FeedPosition from, Subscriber& subscriber,
                                  async::TaskGroup& tasks, Reader reader) {
  auto feed = std::make_shared<Feed>(sessions, session, from, subscriber, tasks, reader);
  feed->broadcast_.join(feed);
  if (from.seq < session->recorder().log().lastSeq()) {
    feed->fallBehind();
  } else {
    feed->addReplySoFar();
    feed->deliver();
  }
  return feed;
}

void Feed::add(std::shared_ptr<const session::LoggedEvent> event) {
  if (behind_) return;
  if (congested() && (isGuest() || broadcast_.anyKeepsUp())) {
    fallBehind();
  } else {
    waiting_.emplace_back(std::move(event));
    urgent_ = true;
  }
}

void Feed::add(events::DeltaKind kind, std::string_view text, const std::string& callId) {
  if (behind_ || text.empty()) return;
  JoinedDelta& joined = deltaToExtend(kind, callId);
  std::string& whole = joined.delta.text;
  whole += text;
  // Cut only at twice the limit, so that a flood is not copied over and over.
  if (kind == events::DeltaKind::output && whole.size() > 2 * waitingOutputBytes) {
    const size_t dropped = whole.size() - utf8Suffix(whole, waitingOutputBytes).size();
    whole.erase(0, dropped);
    joined.droppedBytes += dropped;
  }
}

void Feed::add(session::LostTurn turn) {
  waiting_.emplace_back(std::move(turn));
  urgent_ = true;
}

Feed::JoinedDelta& Feed::deltaToExtend(events::DeltaKind kind, const std::string& callId) {
  for (auto item = waiting_.rbegin(); item != waiting_.rend(); ++item) {
    JoinedDelta* joined = std::get_if<JoinedDelta>(&*item);
    if (joined == nullptr) break;
    if (joined->delta.callId != callId) continue;
    if (joined->delta.kind == kind) return *joined;
    break;
  }
  return std::get<JoinedDelta>(
      waiting_.emplace_back(JoinedDelta{{.kind = kind, .callId = callId}}));
}

void Feed::addReplySoFar() {
  add(events::DeltaKind::reasoning, after(broadcast_.reasoningSoFar(), delivered_.reasoningBytes),
      {});
  add(events::DeltaKind::text, after(broadcast_.textSoFar(), delivered_.textBytes), {});
}

void Feed::deliver() {
  if (ended() || behind_ || waiting_.empty()) return;
  if (urgent_) {
    deliverAll();
  } else if (!throttle_.pending()) {
    throttle_.start(deltaInterval, [this] { deliver(); });
    if (!congested()) deliverAll();
  }
}

void Feed::deliverAll() {
  // What a subscriber causes while it is being told waits its turn.
  if (std::exchange(delivering_, true)) return;
  const std::shared_ptr<Feed> alive = shared_from_this();
  const ScopeExit done([this] { delivering_ = false; });
  while (!ended() && !behind_ && !broadcast_.paused() && !waiting_.empty()) {
    Item item = std::move(waiting_.front());
    waiting_.pop_front();
    deliverOne(std::move(item));
  }
  urgent_ = urgent_ && !waiting_.empty();
}

void Feed::deliverOne(Item item) {
  if (auto* joined = std::get_if<JoinedDelta>(&item)) {
    if (joined->droppedBytes > 0) {
      joined->delta.text.insert(
          0, fmt::format("\n[{} bytes of output not shown]\n", joined->droppedBytes));
    }
    deliverDelta(joined->delta);
  } else if (const auto* lost = std::get_if<session::LostTurn>(&item)) {
    subscriber_.onLogLost(sessionId_, lost->turnId, lost->message);
  } else {
    const auto& [event, entry] = *std::get<std::shared_ptr<const session::LoggedEvent>>(item);
    deliverEvent({sessionId_, event, entry.event, entry.hash});
  }
}

void Feed::deliverDelta(const events::Delta& delta) {
  if (delta.text.empty()) return;
  delivered_.count(delta);
  subscriber_.onDelta(sessionId_, delta);
}

void Feed::deliverEvent(Delivery delivery) {
  delivered_.seq = delivery.event.seq;
  if (delivery.replayed && delivered_.reasoningBytes + delivered_.textBytes > 0) {
    // The subscriber fell behind in the middle of this reply.
    if (const auto reply = delivery.event.as<events::ModelMessage>()) {
      deliverDelta({.kind = events::DeltaKind::reasoning,
                    .text = std::string(after(reply->reasoning, delivered_.reasoningBytes))});
      deliverDelta({.kind = events::DeltaKind::text,
                    .text = std::string(after(reply->text, delivered_.textBytes))});
      delivery.replayed = false;
    }
  }
  if (session::endsReply(delivery.event)) delivered_ = {delivery.event.seq};
  if (!ended()) subscriber_.onEvent(delivery);
}

void Feed::fallBehind() {
  behind_ = true;
  std::erase_if(waiting_,
                [](const Item& item) { return !std::holds_alternative<session::LostTurn>(item); });
  tasks_.spawn(catchUp(shared_from_this(), session_.lock()));
}

/// It holds both arguments, since the session may close while the log is read.
Task<> Feed::catchUp(std::shared_ptr<Feed> /*self*/, std::shared_ptr<session::Session> session) {
  const ScopeExit done([this] {
    behind_ = false;
    caughtUp_.notify();
  });
  try {
    co_await async::yield();
    co_await readMissed(session->recorder());
  } catch (const std::exception& error) {
    if (ended()) co_return;
    const auto* failure = dynamic_cast<const Failure*>(&error);
    unreadable_.emplace(failure != nullptr ? failure->fault() : Fault::ioError, error.what());
    delivered_ = {session->recorder().log().lastSeq()};
    behind_ = false;
    session->recorder().notice(events::Level::error,
                               fmt::format("Some events could not be shown. {}", error.what()));
  }
  behind_ = false;
  addReplySoFar();
  deliver();
}

Task<> Feed::readMissed(session::Recorder& recorder) {
  const std::stop_token stop = ending_.get_token();
  while (delivered_.seq < recorder.log().lastSeq()) {
    async::throwIfCancelled(stop);
    session::EventPage page = co_await sessions_.read(sessionId_, delivered_.seq, std::nullopt);
    co_await broadcast_.resumed();
    for (auto& [logged, derived] : page.events) {
      async::throwIfCancelled(stop);
      co_await subscriber_.drained(stop);
      async::throwIfCancelled(stop);
      for (const Json::Member& member : derived.members())
        logged.event.data.set(member.key, member.value);
      deliverEvent({sessionId_, logged.event, logged.entry.event, logged.entry.hash, true,
                    std::move(derived)});
    }
  }
}

Task<> Feed::caughtUp(std::stop_token stop) {
  while (behind_) co_await caughtUp_.wait(stop);
  if (unreadable_) throw Failure(*unreadable_);
}

void Feed::end() {
  if (!ended()) subscriber_.onClosed(sessionId_);
  leave();
}

void Feed::leave() {
  if (ending_.request_stop()) broadcast_.leave(this);
}

}  // namespace lockstep::api
