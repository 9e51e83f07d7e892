#include "server/session/broadcast.hpp"

#include <algorithm>

#include "base/async/scope.hpp"
#include "server/events/messages.hpp"
#include "server/events/session.hpp"
#include "server/events/turn.hpp"

namespace lockstep::session {

namespace {

Task<> notifyOnceDrained(std::shared_ptr<Listener> listener, async::Condition& changed,
                         std::stop_token stop) {
  co_await listener->drained(stop);
  // The caller may not be waiting yet.
  co_await async::yield();
  changed.notify();
}

}  // namespace

bool endsReply(const events::Event& event) {
  const auto notice = event.as<events::Notice>();
  return event.is<events::ModelMessage>() || event.is<events::TurnFinished>() ||
         (notice && notice->retry);
}

void Broadcast::join(std::shared_ptr<Listener> listener) {
  listeners_.push_back(std::move(listener));
  readerChanged_.notify();
}

void Broadcast::leave(const Listener* listener) {
  std::erase_if(listeners_, [&](const auto& one) { return one.get() == listener; });
  readerChanged_.notify();
}

void Broadcast::close() {
  for (const auto& listener : listeners()) listener->end();
}

void Broadcast::closeToAllButGuests() {
  for (const auto& listener : listeners()) {
    if (!listener->isGuest()) listener->end();
  }
}

void Broadcast::send(LoggedEvent logged) {
  if (endsReply(logged.event)) {
    reasoning_.clear();
    text_.clear();
  }
  const auto shared = std::make_shared<const LoggedEvent>(std::move(logged));
  for (const auto& listener : listeners()) listener->add(shared);
  deliver();
}

void Broadcast::send(events::DeltaKind kind, std::string_view text, const std::string& callId) {
  if (text.empty()) return;
  if (kind == events::DeltaKind::text) text_ += text;
  if (kind == events::DeltaKind::reasoning) reasoning_ += text;
  for (const auto& listener : listeners()) listener->add(kind, text, callId);
  deliver();
}

void Broadcast::send(const LostTurn& turn) {
  reasoning_.clear();
  text_.clear();
  for (const auto& listener : listeners()) listener->add(turn);
  deliver();
}

void Broadcast::deliver() const {
  for (const auto& listener : listeners()) listener->deliver();
}

void Broadcast::resume() {
  paused_ = false;
  deliver();
  resumed_.notify();
}

Task<> Broadcast::resumed() {
  if (paused_) co_await resumed_.wait();
}

bool Broadcast::anyAnswersQuestions() const {
  return std::ranges::any_of(listeners_, [](const auto& one) { return one->answersQuestions(); });
}

bool Broadcast::anyKeepsUp() const {
  return std::ranges::any_of(listeners_, [](const auto& one) { return !one->congested(); });
}

Task<> Broadcast::awaitReader(std::stop_token stop) {
  if (anyKeepsUp() || std::ranges::all_of(listeners_, &Listener::isGuest)) co_return;
  const async::ScopeBody untilOneDrains = [this](async::TaskScope& scope) {
    for (const auto& listener : listeners()) {
      if (!listener->isGuest())
        scope.spawn(notifyOnceDrained(listener, readerChanged_, scope.token()));
    }
    return readerChanged_.wait(scope.token());
  };
  co_await async::withScope(std::move(stop), untilOneDrains);
}

}  // namespace lockstep::session
