#pragma once

#include "server/call/tool.hpp"
#include "workspace/paths/roots.hpp"

namespace lockstep::tools {

/// For a path in the workspace that does not exist. If the call is a model's, and there are files
/// that it may have meant, throws `notFound` with their names.
Task<> failIfMisspelt(const call::Call& call, workspace::RootedPath missing);

}  // namespace lockstep::tools
