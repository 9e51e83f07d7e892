#pragma once

#include "server/commands/services.hpp"

namespace lockstep::commands {
class Commands;
}

namespace lockstep::extensions {

/// The parts of a project that extensions work with. All outlive them.
struct Services : commands::Services {
  commands::Commands& commands;
};

}  // namespace lockstep::extensions
