#pragma once

#include <chrono>
#include <optional>
#include <stop_token>
#include <string>

#include "base/async/loop.hpp"
#include "server/editor/editor.hpp"

namespace lockstep::edits {

/// Holds one write back while the user is in the middle of a command that it would disturb. The
/// editor shows that an edit is waiting until this is destroyed.
class EditHold {
 public:
  using Clock = std::chrono::steady_clock;

  EditHold(editor::Editor* editor, Clock::time_point since) : editor_(editor), since_(since) {}
  EditHold(const EditHold&) = delete;
  EditHold& operator=(const EditHold&) = delete;
  ~EditHold();

  std::chrono::milliseconds waited() const;
  /// Asks the editor until it calls the edit harmless. Throws if one answer outlasts `patience`.
  Task<> untilHarmless(editor::EditRequest request, std::optional<async::Duration> patience,
                       std::stop_token stop);
  /// Shows the reason, and waits until it is time to ask again.
  Task<> pause(std::string reason, std::stop_token stop);

 private:
  editor::Editor* editor_;
  Clock::time_point since_;
  std::optional<std::string> shown_;
};

}  // namespace lockstep::edits
