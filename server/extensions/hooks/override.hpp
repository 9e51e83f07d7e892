#pragma once

#include <memory>

#include "server/extensions/foreign_tool.hpp"

namespace lockstep::extensions {

/// Replaces a built-in tool, whose schema, checks and policy still apply; `run` only does the
/// work. A call with an argument that `ownSchema` lacks is refused as `unsupported`.
std::shared_ptr<call::Tool> overrideTool(std::shared_ptr<call::Tool> builtIn,
                                         const Program& program, Json ownSchema, ToolRunner run);

}  // namespace lockstep::extensions
