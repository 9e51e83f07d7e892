#pragma once

#include <memory>

#include "server/call/tool.hpp"

namespace lockstep::tools {

/// Plans a patch, with its preview and its checks. `arguments` are those of `apply_patch`, and may
/// have been made by another tool.
Task<std::unique_ptr<call::Action>> preparePatch(const call::Call& call, const Json& arguments);

}  // namespace lockstep::tools
