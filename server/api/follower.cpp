#include "server/api/follower.hpp"

#include "base/scope_exit.hpp"

namespace lockstep::api {
namespace {

constexpr size_t mostWaitingBytes = size_t{4} << 20;

size_t bytesOfItem(const Json& item) {
  constexpr size_t envelopeBytes = 256;
  return envelopeBytes + item["event"].text().size() + item["delta"]["text"].text().size();
}

}  // namespace

Task<> Follower::run(std::shared_ptr<Follower> /*self*/) {
  const std::stop_token stop = ending_.get_token();
  const std::string& sessionId = attachment_->sessionId();
  const ScopeExit done([this] {
    behind_ = false;
    changed_.notify();
  });
  try {
    while (true) {
      const std::shared_ptr<remote::Link> link = co_await attachment_->holder(stop);
      async::throwIfCancelled(stop);
      if (!link) break;
      co_await followAt(link);
    }
    if (const auto session = attachment_->sessions_.find(sessionId)) {
      const std::shared_ptr<Feed> feed =
          Feed::start(attachment_->sessions_, session, position_, subscriber_, attachment_->feeds_);
      feed_ = feed;
      if (stop.stop_requested()) feed->leave();
      co_return;
    }
  } catch (const Failure& failure) {
    const bool expected = attachment_->leaving_.stop_requested() || attachment_->departing_ ||
                          (attachment_->deleted_ && !attachment_->status.busy);
    if (!stop.stop_requested() && !expected)
      subscriber_.onLogLost(sessionId, turnId_, failure.what());
  }
  if (!stop.stop_requested()) subscriber_.onClosed(sessionId);
}

/// Ends with the connection, or once the subscriber has worked off a queue that was full.
Task<> Follower::followAt(std::shared_ptr<remote::Link> link) {
  async::Deadline endedOrClosed(ending_.get_token());
  const std::stop_token stop = endedOrClosed.token();
  const auto giveUp = [&] { endedOrClosed.stop(); };
  const std::stop_callback onClose(link->peer().closeToken(), giveUp);
  // What is dropped here comes again from the next holder's log.
  const ScopeExit forget([this] {
    stopReceiving();
    waiting_.clear();
    waitingBytes_ = 0;
  });
  link_ = link;
  id_ = ++attachment_->lastFollowId_;
  attachment_->followers_[id_] = this;
  link->peer().notify("window/follow",
                      {{"id", id_},
                       {"seq", position_.seq},
                       {"reasoningBytes", position_.reasoningBytes},
                       {"textBytes", position_.textBytes},
                       {"questions", subscriber_.answersQuestions(attachment_->sessionId())}});
  try {
    while (link_ || !waiting_.empty()) {
      async::throwIfCancelled(stop);
      if (waiting_.empty()) {
        co_await changed_.wait(stop);
        continue;
      }
      co_await subscriber_.drained(stop);
      async::throwIfCancelled(stop);
      const Json item = std::move(waiting_.front());
      waiting_.pop_front();
      waitingBytes_ -= bytesOfItem(item);
      deliver(item);
    }
  } catch (const Cancelled&) {
    co_return;
  }
}

void Follower::stopReceiving() {
  attachment_->followers_.erase(id_);
  if (const std::shared_ptr<remote::Link> link = std::exchange(link_, nullptr))
    link->peer().notify("window/unfollow", {{"id", id_}});
}

void Follower::receive(const Json& item) {
  // At once if it can be, so that a call's events come before its answer.
  if (waiting_.empty() && !subscriber_.congested()) {
    deliver(item);
    return;
  }
  waiting_.push_back(item);
  waitingBytes_ += bytesOfItem(item);
  if (waitingBytes_ > mostWaitingBytes) stopReceiving();
  changed_.notify();
}

void Follower::deliver(const Json& item) {
  const std::string& sessionId = attachment_->sessionId();
  if (item.contains("event")) {
    const std::string& encoded = item["event"].text();
    events::Event event = events::Event::decode(encoded);
    for (const Json::Member& member : item["derived"].members())
      event.data.set(member.key, member.value);
    position_.seq = event.seq;
    if (session::endsReply(event)) position_ = {event.seq};
    if (!event.turnId.empty()) turnId_ = event.turnId;
    attachment_->note(event);
    subscriber_.onEvent({sessionId, event, encoded, item["hash"].text(), item["replayed"].boolean(),
                         item["derived"]});
  } else if (item.contains("delta")) {
    const auto delta = events::decode<events::Delta>(item["delta"]);
    position_.count(delta);
    subscriber_.onDelta(sessionId, delta);
  } else if (item.contains("lostTurn")) {
    attachment_->status.busy = false;
    attachment_->noteTurn(item["lostTurn"].text());
    subscriber_.onLogLost(sessionId, item["lostTurn"].text(), item["message"].text());
  } else if (item.contains("warning")) {
    subscriber_.onWarning(sessionId, item["warning"].text());
  } else if (item.contains("caughtUp")) {
    if (item.contains("message")) unreadable_.emplace(Fault::ioError, item["message"].text());
    behind_ = false;
    changed_.notify();
  }
}

Task<> Follower::caughtUp(std::stop_token stop) {
  while (behind_) co_await changed_.wait(stop);
  if (const std::shared_ptr<Feed> feed = feed_.lock()) co_await feed->caughtUp(stop);
  if (unreadable_) throw Failure(*unreadable_);
}

void Follower::leave() {
  ending_.request_stop();
  stopReceiving();
  if (const std::shared_ptr<Feed> feed = feed_.lock()) feed->leave();
}

}  // namespace lockstep::api
