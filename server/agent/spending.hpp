#pragma once

#include <optional>

#include "server/agent/session.hpp"

namespace lockstep::agent {

/// Logs what a request used, with what the turn and the session have cost so far. Give the model's
/// window if the request carried the conversation, and so shows how full that is.
void recordUsage(Session& session, const std::optional<model::Usage>& usage,
                 std::optional<int64_t> contextWindow = std::nullopt);

/// Throws `LimitReached` if the turn has cost `maxCost`.
void requireBudget(const Session& session);

}  // namespace lockstep::agent
