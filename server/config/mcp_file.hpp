#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "protocol/json.hpp"

/// A project's `.mcp.json`, which other tools read too. It can only add servers, so a fault in it
/// is a warning and stops nothing else.
namespace lockstep::config {

Path projectMcpFile(const Path& root);

std::optional<std::string> readMcpFile(const Path& file, std::vector<std::string>& warnings);

/// A layer of settings that holds the file's usable `mcpServers`, and nothing else.
Json parseMcpFile(std::string_view text, const Path& file, std::vector<std::string>& warnings);

}  // namespace lockstep::config
