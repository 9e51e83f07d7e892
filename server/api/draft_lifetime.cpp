#include "server/api/draft_lifetime.hpp"

#include <algorithm>

namespace lockstep::api {

Task<> DraftLifetime::end(std::string sessionId, std::stop_token stop) {
  // Short, as the caller waits for the draft's lock, and asks again.
  constexpr std::chrono::milliseconds patience{250};
  const remote::Directory::Taker keepNone = [](const auto&, const Json&) { return false; };
  const Json params{{"sessionId", sessionId}};
  co_await directory_.askAll("window/endDraft", params, patience, keepNone, stop);
}

std::shared_ptr<void> DraftLifetime::serve(remote::Link& link, const Guest& guest) {
  link.answer("window/endDraft", [this](const JsonReader& params, const std::stop_token&) {
    return closeIf(params["sessionId"].text() == heldDraft());
  });
  // The last to leave sees the turn end, and finds the draft free once it is answered.
  link.answer("window/leave", [this, &guest](const JsonReader&, const std::stop_token&) {
    return closeIf(!isAttendedBesides(&guest));
  });
  guests_.insert(&guest);
  return {nullptr, [this, &guest](void* /*nothing*/) {
            guests_.erase(&guest);
            guestLeft_.notify();
          }};
}

Task<> DraftLifetime::untilLeft(std::stop_token stop) {
  while (isAttendedBesides(nullptr)) co_await guestLeft_.wait(stop);
}

bool DraftLifetime::isAttendedBesides(const Guest* leaving) const {
  return std::ranges::any_of(guests_, [&](const Guest* guest) {
    return guest != leaving && guest->sessionId() == heldDraft();
  });
}

Task<Json> DraftLifetime::closeIf(bool wanted) {
  if (wanted && sessions_.isOpen(heldDraft())) co_await sessions_.close(heldDraft());
  co_return nullptr;
}

}  // namespace lockstep::api
