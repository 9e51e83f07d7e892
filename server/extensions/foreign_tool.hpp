#pragma once

#include <functional>
#include <string>
#include <vector>

#include "server/extensions/program.hpp"

/// Tools that an MCP server or an extension carries out.
namespace lockstep::extensions {

/// The most that the model is given of one result.
inline constexpr size_t maxForeignResultBytes = size_t{128} << 10;
inline constexpr size_t maxForeignTools = 512;

/// Carries out a call of the tool that its program knows by `ownName`.
using ToolRunner =
    std::function<Task<call::Result>(const std::string& ownName, const call::Call& call)>;

/// The name that Lockstep gives a program's tool or prompt. One that had to be changed ends in a
/// hash of the original, so that a rule or a grant for one tool never applies to another.
std::string offeredName(const std::string& prefix, const std::string& ownName);

/// Makes tools of the `{name, description, inputSchema}` that a program lists. Each is named in a
/// way that providers accept. One that cannot be offered adds to `warnings`.
call::Toolset foreignTools(const Program& program, const Json::Array& listed, const ToolRunner& run,
                           std::vector<std::string>& warnings);

/// An action that `run` carries out. What the program changes in the workspace meanwhile is logged
/// and can be undone, as for a command.
std::unique_ptr<call::Action> foreignAction(const Program& program, ToolRunner run,
                                            std::string ownName, const call::Call& call);

}  // namespace lockstep::extensions
