#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "server/events/permissions.hpp"

namespace lockstep::extensions {

enum class Kind { mcpServer, extension };

/// An MCP server or an extension, as it was declared.
struct ProgramSpec {
  Kind kind = Kind::mcpServer;
  std::string name;

  /// Empty for a server that is reached at `url`.
  std::vector<std::string> argv;
  std::map<std::string, std::string> env;
  std::string cwd;
  std::string url;
  std::map<std::string, std::string> headers;
  /// The entry's `oauth`, which only signing in reads.
  Json oauth;
  /// Whether `${NAME}` is filled in. Only the user's own settings may draw on the environment.
  bool expandsVariables = false;
  /// The folder of the package that it came in, if it did.
  Path package;

  events::Permissions permissions;
  bool writesWorkspace = false;
  std::chrono::milliseconds timeout{};
  std::chrono::milliseconds startTimeout{};

  /// The hooks that an extension may take; any, if they are not listed.
  std::optional<std::vector<std::string>> hooks;
  std::vector<std::string> overrides;
  Json options;

  /// For messages: `The MCP server "name"`.
  std::string label() const;
  /// What the names of its tools start with: "mcp__name__".
  std::string toolPrefix() const;
};

/// The enabled entries of `mcpServers` or `extensions`, which the schema has accepted.
std::vector<ProgramSpec> decodePrograms(Kind kind, const Json& section);

}  // namespace lockstep::extensions
