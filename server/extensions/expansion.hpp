#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::extensions {

/// A prompt's context names an MCP resource as `mcp:SERVER:URI`.
inline constexpr std::string_view resourceScheme = "mcp:";

/// Content from an MCP server, to go with a prompt. It has a text or an image.
struct Attached {
  std::string name;
  std::optional<std::string> text;
  /// In base64, and not yet checked.
  std::optional<std::string> image;
};

/// A resource that an MCP server lists.
struct ResourceSummary {
  /// `SERVER:URI`
  std::string address;
  std::string name;
};

/// What `/name` stands for.
struct Expansion {
  std::string text;
  std::vector<Attached> attached;
};

}  // namespace lockstep::extensions
