#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "base/async/sync.hpp"
#include "server/api/subscriber.hpp"

namespace lockstep::web {

/// The protocol's latest notifications, numbered, for any number of pages to poll. A page that is
/// slow or gone holds nothing up: it is told that it missed some, and reads the log instead.
class Outbox final : public api::Subscriber {
 public:
  /// `{cursor, missed, notifications}`: those from `cursor` on, as soon as there are any or some
  /// seconds have passed. With no cursor, it gives the present one at once.
  Task<Json> poll(std::optional<int64_t> cursor, std::stop_token stop);
  /// `{cursor, notifications}`: a session's latest event and the deltas since, for a page that
  /// turns to it in the middle of a reply.
  Json recent(const std::string& sessionId) const;

  void onEvent(const api::Delivery& delivery) override;
  void onDelta(const std::string& sessionId, const events::Delta& delta) override;
  void onLogLost(const std::string& sessionId, const std::string& turnId,
                 const std::string& message) override;
  void onWarning(const std::string& sessionId, const std::string& message) override;
  void onClosed(const std::string& sessionId) override;
  bool answersQuestions(const std::string& /*sessionId*/) const override { return true; }

 private:
  struct Kept {
    Json notification;
    size_t bytes = 0;
  };

  void add(std::string_view method, Json params, size_t textBytes);
  int64_t end() const { return first_ + static_cast<int64_t>(kept_.size()); }

  std::deque<Kept> kept_;
  int64_t first_ = 0;
  size_t bytes_ = 0;
  async::Condition added_;
};

}  // namespace lockstep::web
