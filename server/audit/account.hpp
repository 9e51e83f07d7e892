#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "server/audit/trail.hpp"

namespace lockstep::audit {

/// Tells a session's events for a person to read.
///
/// Only an event's own first line starts at the margin. All else is indented and made printable, so
/// nothing that a model or a command wrote can drive the terminal or pass for an event.
class Account {
 public:
  /// Ends with a newline.
  std::string tell(const events::Event& event);
  /// The heading for the events that follow.
  std::string beginLinked(const Link& link);
  std::string totals() const;

 private:
  void count(const events::Event& event);

  /// Set in a linked log. The first log has a sub-agent's usage and approvals, and a merge's turn.
  std::optional<Link::Kind> within_;
  int64_t turns_ = 0;
  int64_t calls_ = 0;
  int64_t commands_ = 0;
  int64_t approvals_ = 0;
  int64_t denials_ = 0;
  int64_t input_ = 0;
  int64_t cached_ = 0;
  int64_t output_ = 0;
};

}  // namespace lockstep::audit
