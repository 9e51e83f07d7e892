#pragma once

#include <stop_token>

#include "server/agent/session.hpp"
#include "server/agent/topic.hpp"

namespace lockstep::agent {

/// All that holds for a whole turn: the workspace, date, system, branch, sandbox, standing grants,
/// instruction files, and what extensions add. It is redacted.
Task<Topics> topicsOfTurn(Session& session, std::stop_token stop);

/// The mode may change from step to step.
Topic topicOfMode(const Session& session);

}  // namespace lockstep::agent
