#pragma once

#include <string>
#include <vector>

#include "protocol/json.hpp"
#include "server/extensions/expansion.hpp"

namespace lockstep::extensions {

inline constexpr size_t mostPrompts = 200;

/// A prompt that an MCP server lists.
struct McpPrompt {
  struct Argument {
    std::string name;
    bool required = false;
  };

  /// Made like a tool's: `mcp__SERVER__NAME`.
  std::string name;
  std::string ownName;
  std::string description;
  std::vector<Argument> arguments;

  /// The description, and the arguments that it takes.
  std::string summary() const;
  /// Gives each `NAME=VALUE` to that argument, and the other words to the others in order. The last
  /// one takes all that is left. Throws `invalidArguments`, with the usage.
  Json bind(std::string_view typed) const;
};

std::vector<McpPrompt> decodePrompts(const std::string& prefix, const Json::Array& listed);

/// Turns the result of `prompts/get` into one message. Throws if it has no text, or too much.
Expansion expansionOfPrompt(const std::string& name, const Json& answer);

}  // namespace lockstep::extensions
