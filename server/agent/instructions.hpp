#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "server/agent/conversation.hpp"
#include "server/agent/session.hpp"
#include "server/agent/topic.hpp"

namespace lockstep::agent {

/// The instruction files that hold for all work, the most general first: the user's own, those from
/// the repository's `top` down to the first root, and each root's.
Task<Topics> standingInstructions(Session& session, Path top, std::stop_token stop);

/// The same and those of the file's own folders, as one text, for work on that file alone.
Task<std::string> instructionsForFile(Session& session, std::string path, std::stop_token stop);

/// Logs each subfolder's instruction file that governs one of the paths and is not in the
/// conversation yet.
Task<> addNestedInstructions(Session& session, const Conversation& conversation,
                             std::vector<std::string> paths, std::stop_token stop);

}  // namespace lockstep::agent
