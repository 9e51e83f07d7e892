#pragma once

#include <vector>

#include "protocol/schema.hpp"

namespace lockstep::config {

/// Checks one layer of settings against the schema.
std::vector<protocol::SchemaIssue> checkSettings(const Json& layer);

/// Checks that each MCP server and extension says how to reach it. One layer alone need not.
std::vector<protocol::SchemaIssue> checkPrograms(const Json& values);

/// For `mcpServers` or `extensions` that come from outside the settings. Throws `invalidArguments`.
void requireValidPrograms(const Json& values);

}  // namespace lockstep::config
