#pragma once

#include <memory>

#include "server/call/tool.hpp"

namespace lockstep::commands {
class Jobs;
}

namespace lockstep::tools {

/// `jobs` must outlive it.
std::shared_ptr<call::Tool> makeRunCommand(commands::Jobs& jobs);

}  // namespace lockstep::tools
