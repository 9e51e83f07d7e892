#pragma once

#include <memory>

#include "server/tools/tool.hpp"

namespace lockstep::commands {
class Jobs;
}

namespace lockstep::tools {

/// `jobs` must outlive it.
std::shared_ptr<Tool> makeRunCommand(commands::Jobs& jobs);

}  // namespace lockstep::tools
