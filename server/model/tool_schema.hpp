#pragma once

#include "server/model/provider.hpp"
#include "server/model/types.hpp"

namespace lockstep::model {

/// The tool with a schema that the target's API takes, since one that it refuses fails the whole
/// request. The schema is built anew from the keywords that are safe: an object at the root, single
/// types, and no references. Other rules become words in a description. Calls are still checked
/// against the tool's own schema.
ToolDefinition adaptTool(const ToolDefinition& tool, const Target& target);

/// The last resort: a schema with no rules, and the real one quoted in the description.
ToolDefinition withSchemaInWords(const ToolDefinition& tool);

}  // namespace lockstep::model
