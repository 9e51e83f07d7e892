#pragma once

#include "server/call/subagents.hpp"

namespace lockstep::tools {

/// `delegate` and `finish_draft`. What they are given must outlive them.
call::Toolset subagentTools(call::Subagents& subagents);

}  // namespace lockstep::tools
