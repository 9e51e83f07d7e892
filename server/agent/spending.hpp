#pragma once

#include <optional>

#include "server/agent/session.hpp"
#include "server/events/messages.hpp"

namespace lockstep::agent {

/// Logs what a request used, with what the turn and the session have cost so far. Give the model's
/// window if the request carried the conversation, and so shows how full that is.
void recordUsage(Session& session, const std::optional<model::Usage>& usage,
                 std::optional<int64_t> contextWindow = std::nullopt);

/// Counts a sub-agent's request toward its parent's turn.
void recordSubagentUsage(Session& parent, const events::ModelUsage& usage,
                         const std::string& childId);

events::Spending spentInTurn(const journal::Log& log);

/// Throws `LimitReached` if the turn has cost `maxCost`.
void requireBudget(const Session& session);

}  // namespace lockstep::agent
