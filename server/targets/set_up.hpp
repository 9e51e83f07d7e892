#pragma once

#include <string>
#include <vector>

#include "server/session/project.hpp"

/// What a worker does to a new copy before the agent sees it.
namespace lockstep::targets {

/// Makes the files a repository with one commit, so that `git diff` shows the agent's work. Does
/// nothing if this machine has no git.
Task<> commitFiles(session::Project& project, std::stop_token stop);

/// Runs each in the sandbox, with as much of the network as the team policy allows. Throws, with
/// the end of its output, if one fails. Their changes to the files that were sent are taken back.
Task<> runSetUpCommands(session::Project& project, std::vector<std::string> commands,
                        std::stop_token stop);

}  // namespace lockstep::targets
