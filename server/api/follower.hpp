#pragma once

#include <deque>
#include <memory>

#include "server/api/attachment.hpp"
#include "server/api/feed.hpp"

namespace lockstep::api {

/// One subscriber's place in an attached session. It follows at whichever process holds that, each
/// time from what it last delivered, so no event is missed or doubled. Once the session is open
/// here, it hands over to a `Feed`.
class Follower : public std::enable_shared_from_this<Follower> {
 public:
  Follower(std::shared_ptr<Attachment> attachment, int64_t afterSeq, Subscriber& subscriber)
      : attachment_(std::move(attachment)), subscriber_(subscriber), position_{afterSeq} {}

  Task<> run(std::shared_ptr<Follower> self);
  /// Takes an event, a delta or a note from the holder's `Guest`.
  void receive(const Json& item);
  Task<> caughtUp(std::stop_token stop);
  void leave();

 private:
  Task<> followAt(std::shared_ptr<remote::Link> link);
  void stopReceiving();
  void deliver(const Json& item);

  std::shared_ptr<Attachment> attachment_;
  Subscriber& subscriber_;
  FeedPosition position_;
  std::string turnId_;
  /// Null while nothing is being received.
  std::shared_ptr<remote::Link> link_;
  int64_t id_ = 0;
  /// What has come while the subscriber was congested.
  std::deque<Json> waiting_;
  size_t waitingBytes_ = 0;
  bool behind_ = true;
  std::optional<Failure> unreadable_;
  std::weak_ptr<Feed> feed_;
  async::Condition changed_;
  std::stop_source ending_;
};

}  // namespace lockstep::api
