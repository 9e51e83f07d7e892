#pragma once

#include "server/cli/context.hpp"

namespace lockstep::cli {

/// `lockstep doctor`: checks the settings, the sandbox and the model. Returns 1 if any has a fault.
int runDoctor(const Context& context, bool json);

}  // namespace lockstep::cli
