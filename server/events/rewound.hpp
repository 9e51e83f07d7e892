#pragma once

#include "server/events/event.hpp"

namespace lockstep::events {

/// The user went back to before a turn, and goes on in a fork. If files were concerned, the
/// `review.undone` just before it says which.
struct SessionRewound {
  static constexpr std::string_view type = "session.rewound";

  std::string turnId;
  std::string forkId;

  void fields(auto& f) {
    f("turnId", turnId);
    f("forkId", forkId);
  }
};

}  // namespace lockstep::events
