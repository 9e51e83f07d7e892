#pragma once

#include "server/cli/context.hpp"

namespace lockstep::cli {

/// `lockstep doctor`: checks the settings, the sandbox and the model. Returns 1 if any has a fault.
/// With `live`, it also has the model call a tool, which may cost a little.
int runDoctor(const Context& context, bool json, bool live);

}  // namespace lockstep::cli
