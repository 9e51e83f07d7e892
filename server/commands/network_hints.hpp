#pragma once

#include "server/commands/hints.hpp"
#include "server/policy/shell.hpp"

namespace lockstep::commands {

/// Adds the hosts and ports that the sandbox seems to have kept a command from.
void addNetworkWants(const Attempt& attempt, const policy::Script& script,
                     events::Permissions& wanted);

}  // namespace lockstep::commands
