#pragma once

#include "server/cli/context.hpp"

namespace lockstep::cli {

/// `lockstep proxy`: holds the keys for servers with `keyProxy` set, until it is interrupted.
int runProxy(const Context& context);

}  // namespace lockstep::cli
