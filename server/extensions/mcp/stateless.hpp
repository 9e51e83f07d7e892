#pragma once

#include <map>
#include <string>
#include <vector>

#include "protocol/json.hpp"
#include "server/http/client.hpp"

/// MCP's stateless revision has no handshake. Each request says who sends it, and over HTTP repeats
/// parts of its body in headers, for gateways to route by.
namespace lockstep::extensions {

inline constexpr std::string_view statelessVersion = "2026-07-28";

Json clientInfo();
Json withStatelessMetadata(Json params);
bool isStateless(const Json& message);

/// By the name of the header, the path of members that leads to its argument.
using MirroredArguments = std::map<std::string, std::vector<std::string>>;

/// Reads the `x-mcp-header` marks of listed tools, by tool. A tool whose marks are invalid is
/// removed, and named in `invalid`.
std::map<std::string, MirroredArguments> takeMirroredArguments(Json::Array& tools,
                                                               std::vector<std::string>& invalid);

void addStatelessHeaders(std::vector<http::Header>& headers, const Json& message,
                         const MirroredArguments& mirrored);

}  // namespace lockstep::extensions
