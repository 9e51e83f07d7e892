#pragma once

#include "base/files.hpp"

namespace lockstep::commands {

/// Puts in a private home what package managers need there: the user's npm settings less their
/// credentials, and a start-up script that leads Maven to the proxy.
void writeToolSettings(const Path& userHome, const Path& privateHome);

}  // namespace lockstep::commands
