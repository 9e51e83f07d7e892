#include "server/edits/edit_hold.hpp"

#include "base/async/loop.hpp"

namespace lockstep::edits {

EditHold::~EditHold() {
  if (shown_) editor_->showWaiting(std::nullopt);
}

std::chrono::milliseconds EditHold::waited() const {
  return std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - since_);
}

Task<> EditHold::untilHarmless(editor::EditRequest request, std::stop_token stop) {
  while (true) {
    request.waited = waited();
    const std::optional<std::string> reason = co_await editor_->checkEdit(request, stop);
    if (!reason) co_return;
    co_await pause(*reason, stop);
  }
}

Task<> EditHold::pause(std::string reason, std::stop_token stop) {
  constexpr auto betweenChecks = std::chrono::milliseconds(50);
  if (shown_ != reason) {
    shown_ = std::move(reason);
    editor_->showWaiting(shown_);
  }
  co_await async::sleep(betweenChecks, stop);
}

}  // namespace lockstep::edits
