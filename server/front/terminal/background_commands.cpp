#include "server/front/terminal/background_commands.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "server/events/calls.hpp"
#include "server/events/commands.hpp"

namespace lockstep::terminal {

std::optional<std::string> BackgroundCommands::note(const events::Event& event) {
  if (const auto requested = event.as<events::ToolRequested>()) {
    const std::string& command = requested->arguments["command"].text();
    if (!command.empty()) byCall_[requested->callId] = firstLine(command, 100);
  } else if (const auto finished = event.as<events::ToolFinished>()) {
    const auto call = byCall_.extract(finished->callId);
    if (call && finished->result["outcome"].text() == "running")
      byHandle_[finished->result["handle"].text()] = call.mapped();
  } else if (const auto ended = event.as<events::CommandFinished>()) {
    const auto command = byHandle_.extract(ended->handle.value_or(""));
    if (!command) return std::nullopt;
    const std::string how = ended->outcome == "exited"
                                ? fmt::format("exited with {}", ended->exitCode.value_or(0))
                                : "was stopped";
    return fmt::format("A background command {}: {}", how, command.mapped());
  }
  return std::nullopt;
}

}  // namespace lockstep::terminal
