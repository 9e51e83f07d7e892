#pragma once

#include <optional>
#include <string>

#include "server/cli/context.hpp"

namespace lockstep::cli {

/// The MCP server that the argument of `lockstep login` means, if it means one: a URL, `mcp:NAME`,
/// or a server's name that no provider has.
std::optional<std::string> mcpServerNamed(const config::Settings& settings,
                                          const std::string& word);

/// `lockstep login SERVER [--remove] [--no-open]`: signs in through the browser.
int runMcpLogin(const Context& context, const std::string& server, bool remove, bool noOpen);

}  // namespace lockstep::cli
