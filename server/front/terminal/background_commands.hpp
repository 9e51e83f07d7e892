#pragma once

#include <map>
#include <optional>
#include <string>

#include "server/events/event.hpp"

namespace lockstep::terminal {

/// Follows the commands that go on after their call, such as a dev server, to say when they end.
class BackgroundCommands {
 public:
  /// A sentence, if the event is the end of one.
  std::optional<std::string> note(const events::Event& event);

 private:
  std::map<std::string, std::string> byCall_;
  std::map<std::string, std::string> byHandle_;
};

}  // namespace lockstep::terminal
