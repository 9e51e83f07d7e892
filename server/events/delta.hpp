#pragma once

#include "server/events/codec.hpp"

namespace lockstep::events {

enum class DeltaKind { text, reasoning, output };
inline const Names& namesOf(DeltaKind /*type*/) {
  static const Names names = {"text", "reasoning", "output"};
  return names;
}

/// Text that is shown as it arrives, and logged only once it is whole.
struct Delta {
  DeltaKind kind = DeltaKind::text;
  std::string text;
  /// Set for a command's output.
  std::string callId;

  void fields(auto& f) {
    f("kind", kind);
    f("text", text);
    f.unlessEmpty("callId", callId);
  }
};

}  // namespace lockstep::events
