#pragma once

#include "server/call/tool.hpp"

namespace lockstep::tools {

/// In the order in which a model is offered them.
call::Toolset builtInTools();

}  // namespace lockstep::tools
