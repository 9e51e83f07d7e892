#pragma once

#include "server/events/event.hpp"

namespace lockstep::events {

enum class DraftState { open, merged, discarded };
inline const Names& namesOf(DraftState /*type*/) {
  static const Names names = {"open", "merged", "discarded"};
  return names;
}

/// What lists of sessions say of a draft.
struct DraftStatus {
  /// Below the session's folder.
  static constexpr std::string_view file = "draft/draft.json";

  DraftState state = DraftState::open;
  /// One of the settings' `targets`, if it was started to run there.
  std::optional<std::string> target;

  void fields(auto& f) {
    f("state", state);
    f("target", target);
  }
};

/// The draft's files are gone, and its session takes no more turns.
struct DraftDiscarded {
  static constexpr std::string_view type = "draft.discarded";

  void fields(auto& /*f*/) {}
};

}  // namespace lockstep::events
