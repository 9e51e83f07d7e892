#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "server/agent/conversation.hpp"
#include "server/agent/session.hpp"

namespace lockstep::agent {

/// The part of the system prompt that holds for a whole turn: Lockstep's own text, the workspace,
/// each root's `AGENTS.md`, and what extensions add.
Task<std::string> turnInstructions(Session& session, std::stop_token stop);

/// The system prompt's last part, which follows the session's mode from step to step.
std::string_view modeInstructions(config::Mode mode);

/// Logs each nested `AGENTS.md` that governs one of the files and is not in the conversation yet.
/// They go there, not into the system prompt, so that the cached prefix stays the same.
Task<> addNestedInstructions(Session& session, const Conversation& conversation,
                             std::vector<std::string> paths, std::stop_token stop);

}  // namespace lockstep::agent
