#pragma once

#include "server/commands/services.hpp"

namespace lockstep::commands {
class Commands;
}

namespace lockstep::extensions {

/// The parts of a project that extensions work with. All outlive them.
struct Services : commands::Services {
  commands::Commands& commands;
  /// The same object as `redactor`, for telling it of MCP servers' tokens.
  secrets::Redactor& tokenRedactor;
};

}  // namespace lockstep::extensions
