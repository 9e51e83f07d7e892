#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/extensions/mcp/resources.hpp"
#include "server/extensions/mcp/server.hpp"

/// Finds the server that has a prompt or a resource.
namespace lockstep::extensions {

/// Has the servers start and list their prompts, side by side. One that fails or is not done
/// within `patience` keeps the list that it had.
Task<> gatherPrompts(std::vector<McpServer*> servers, async::Duration patience,
                     std::stop_token stop);

/// The same for their resources, until it is stopped.
Task<> gatherResources(std::vector<McpServer*> servers, std::stop_token stop);

/// `name` is `mcp__SERVER__NAME`, or the prompt's own name if only one server has it. Nothing if it
/// is neither.
Task<std::optional<Expansion>> expandMcpPrompt(std::vector<McpServer*> servers, std::string name,
                                               std::string arguments, std::stop_token stop);

/// `address` is `mcp:SERVER:URI`.
Task<Attached> readMcpResource(std::vector<McpServer*> servers, std::string address,
                               std::stop_token stop);

}  // namespace lockstep::extensions
