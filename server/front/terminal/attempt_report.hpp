#pragma once

#include <optional>
#include <span>
#include <string>

#include "server/events/messages.hpp"
#include "server/events/turn.hpp"
#include "server/front/drafts.hpp"
#include "server/front/terminal/terminal.hpp"

namespace lockstep::terminal {

/// What one of `--attempts` came to.
struct Attempt {
  /// From 1.
  size_t number = 0;
  /// Empty if its draft could not be made, or was discarded because its target did not start.
  std::string sessionId;
  std::optional<std::string> model;
  events::TurnEnd reason = events::TurnEnd::error;
  std::optional<std::string> error;
  /// The result of the check's `run_command`, if it was called.
  std::optional<Json> check;
  /// Nothing if it could not be read.
  std::optional<front::DraftDiff> diff;
  events::Spending spent;

  /// Its turn completed, and its check passed if there is one.
  bool succeeded() const;
  /// The user built while its check ran, so that says nothing.
  bool inDoubt() const { return check && (*check)["besideBuild"].boolean(); }
  bool hasChanges() const { return diff && !diff->paths.empty(); }
  /// Such as "passed", "failed (exit 1)" or "cancelled".
  std::string verdict() const;
  Json toJson() const;
};

/// Each attempt's diff and why it failed, and then a table of them all.
void showAttempts(Terminal& out, std::span<const Attempt> attempts);

}  // namespace lockstep::terminal
