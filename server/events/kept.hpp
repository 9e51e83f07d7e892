#pragma once

#include "server/events/event.hpp"

namespace lockstep::events {

/// The user has reviewed these hunks of `session/diff`, and wants them to stay.
struct ReviewKept {
  static constexpr std::string_view type = "review.kept";

  std::vector<std::string> hunks;

  void fields(auto& f) { f("hunks", hunks); }
};

}  // namespace lockstep::events
