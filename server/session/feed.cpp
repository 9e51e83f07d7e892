#include "server/session/feed.hpp"

#include <fmt/core.h>

#include "base/scope_exit.hpp"
#include "base/text.hpp"

namespace lockstep::session {
namespace {

constexpr std::chrono::milliseconds deltaInterval{10};
constexpr size_t waitingOutputBytes = size_t{64} << 10;

}  // namespace

std::string_view deltaKindName(call::DeltaKind kind) {
  if (kind == call::DeltaKind::text) return "text";
  return kind == call::DeltaKind::reasoning ? "reasoning" : "output";
}

void Feed::addEvent(events::Event event, journal::Entry entry) {
  waiting_.emplace_back(Logged{std::move(event), std::move(entry)});
  deliver();
}

void Feed::addDelta(call::DeltaKind kind, std::string_view text, const std::string& callId) {
  if (text.empty()) return;
  Delta& delta = deltaToExtend(kind, callId);
  delta.text += text;
  // Cut only at twice the limit, so that a flood is not copied over and over.
  if (kind == call::DeltaKind::output && delta.text.size() > 2 * waitingOutputBytes) {
    const size_t dropped = delta.text.size() - utf8Suffix(delta.text, waitingOutputBytes).size();
    delta.text.erase(0, dropped);
    delta.droppedBytes += dropped;
  }
  if (!throttle_.pending()) deliverDeltasWhenCalm();
}

Feed::Delta& Feed::deltaToExtend(call::DeltaKind kind, const std::string& callId) {
  for (auto item = waiting_.rbegin(); item != waiting_.rend(); ++item) {
    Delta* delta = std::get_if<Delta>(&*item);
    if (delta == nullptr) break;
    if (delta->callId != callId) continue;
    if (delta->kind == kind) return *delta;
    break;
  }
  return std::get<Delta>(waiting_.emplace_back(Delta{kind, callId}));
}

void Feed::deliverDeltasWhenCalm() {
  if (waiting_.empty()) return;
  throttle_.start(deltaInterval, [this] { deliverDeltasWhenCalm(); });
  if (!listener_.congested()) deliver();
}

void Feed::resume() {
  paused_ = false;
  deliver();
  resumed_.notify();
}

Task<> Feed::caughtUp() {
  if (paused_) co_await resumed_.wait();
}

void Feed::deliver() {
  // What a listener causes while it is being told waits its turn.
  if (std::exchange(delivering_, true)) return;
  const ScopeExit done([this] { delivering_ = false; });
  while (!paused_ && !waiting_.empty()) {
    std::variant<Logged, Delta> item = std::move(waiting_.front());
    waiting_.pop_front();
    if (const auto* logged = std::get_if<Logged>(&item)) {
      listener_.onEvent(sessionId_, logged->event, logged->entry);
      continue;
    }
    auto& delta = std::get<Delta>(item);
    if (delta.droppedBytes > 0) {
      delta.text.insert(0, fmt::format("\n[{} bytes of output not shown]\n", delta.droppedBytes));
    }
    listener_.onDelta(sessionId_, delta.kind, delta.text, delta.callId);
  }
}

}  // namespace lockstep::session
