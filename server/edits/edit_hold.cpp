#include "server/edits/edit_hold.hpp"

#include "base/async/sync.hpp"
#include "base/failure.hpp"

namespace lockstep::edits {

EditHold::~EditHold() {
  if (shown_) editor_->showWaiting(std::nullopt);
}

std::chrono::milliseconds EditHold::waited() const {
  return std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - since_);
}

Task<> EditHold::untilHarmless(editor::EditRequest request, std::optional<async::Duration> patience,
                               std::stop_token stop) {
  while (true) {
    request.waited = waited();
    async::Deadline deadline(stop);
    if (patience) deadline.restart(*patience);
    std::optional<std::string> reason;
    try {
      reason = co_await editor_->checkEdit(request, deadline.token());
    } catch (const Cancelled&) {
      if (!deadline.expired()) throw;
      throw Failure(Fault::ioError,
                    "The editor that has the file open is not answering, and may be suspended. "
                    "Nothing was changed. Ask the user to resume it or close it.");
    }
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
