#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "server/events/event.hpp"
#include "server/events/messages.hpp"
#include "server/events/sandbox.hpp"
#include "server/events/session.hpp"
#include "server/front/terminal/chat/line.hpp"

namespace lockstep::terminal {

/// What the line below the prompt tells about the session.
struct Status {
  /// Such as "draft". Empty for an ordinary session.
  std::string kind;
  events::SessionConfigured options;
  std::optional<events::SandboxStatus> sandbox;
  events::Spending spent;
  int64_t contextPercent = 0;
  /// Set while a turn runs.
  std::optional<std::chrono::steady_clock::time_point> busySince;

  void note(const events::Event& event);
  /// In a narrow terminal, the model's name gives way first.
  Line line(size_t columns) const;
};

}  // namespace lockstep::terminal
