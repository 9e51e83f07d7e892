#pragma once

#include "server/events/event.hpp"

namespace lockstep::events {

/// The session goes on in another folder. The paths of the events before it are from the old one.
struct SessionMoved {
  static constexpr std::string_view type = "session.moved";

  std::string from;
  std::string to;

  void fields(auto& f) {
    f("from", from);
    f("to", to);
  }
};

}  // namespace lockstep::events
