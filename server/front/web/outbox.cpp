#include "server/front/web/outbox.hpp"

#include <algorithm>

#include "base/failure.hpp"

namespace lockstep::web {
namespace {

constexpr std::chrono::seconds longestPoll{10};
constexpr size_t outboxBytes = size_t{4} << 20;
constexpr size_t envelopeBytes = 256;

}  // namespace

Task<Json> Outbox::poll(std::optional<int64_t> cursor, std::stop_token stop) {
  const async::Deadline deadline(stop, longestPoll);
  try {
    while (cursor == end()) co_await added_.wait(deadline.token());
  } catch (const Cancelled&) {
    if (!deadline.expired()) throw;
  }
  const int64_t from = cursor.value_or(end());
  const bool missed = from < first_;
  Json notifications = Json::array();
  for (int64_t at = missed ? end() : from; at < end(); ++at) {
    notifications.push(kept_[static_cast<size_t>(at - first_)].notification);
  }
  Json result{{"cursor", end()}, {"missed", missed}, {"notifications", std::move(notifications)}};
  co_return result;
}

Json Outbox::recent(const std::string& sessionId) const {
  Json notifications = Json::array();
  for (auto kept = kept_.rbegin(); kept != kept_.rend(); ++kept) {
    if (kept->notification["params"]["sessionId"].text() != sessionId) continue;
    if (kept->notification["method"].text() == "web/warning") continue;
    notifications.push(kept->notification);
    if (kept->notification["method"].text() != "session/delta") break;
  }
  std::ranges::reverse(notifications.editItems());
  return {{"cursor", end()}, {"notifications", std::move(notifications)}};
}

void Outbox::onEvent(const api::Delivery& delivery) {
  Json params{{"sessionId", delivery.sessionId},
              {"event", Json::parse(delivery.encoded)},
              {"hash", delivery.hash}};
  if (!delivery.derived.isNull()) params.set("derived", delivery.derived);
  add("session/event", std::move(params), delivery.encoded.size());
}

void Outbox::onDelta(const std::string& sessionId, const events::Delta& delta) {
  add("session/delta", events::encode(delta).set("sessionId", sessionId), delta.text.size());
}

void Outbox::onLogLost(const std::string& sessionId, const std::string& turnId,
                       const std::string& message) {
  add("session/failed", {{"sessionId", sessionId}, {"turnId", turnId}, {"message", message}},
      message.size());
}

void Outbox::onWarning(const std::string& sessionId, const std::string& message) {
  add("web/warning", {{"sessionId", sessionId}, {"message", message}}, message.size());
}

void Outbox::onClosed(const std::string& sessionId) {
  add("web/closed", Json::object().set("sessionId", sessionId), 0);
}

void Outbox::add(std::string_view method, Json params, size_t textBytes) {
  for (; bytes_ > outboxBytes; ++first_) {
    bytes_ -= kept_.front().bytes;
    kept_.pop_front();
  }
  Json notification{{"method", method}, {"params", std::move(params)}};
  kept_.push_back({std::move(notification), textBytes + envelopeBytes});
  bytes_ += kept_.back().bytes;
  added_.notify();
}

}  // namespace lockstep::web
