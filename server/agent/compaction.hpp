#pragma once

#include <stop_token>

#include "server/agent/conversation.hpp"
#include "server/agent/session.hpp"

namespace lockstep::agent {

/// Has the model summarise the older part of a settled conversation, and logs `context.compacted`.
/// The user's prompts, the summary and the latest steps each get a quarter of `roomTokens` at most,
/// so the result fits unless the unanswered prompt alone does not. False if there is no older part.
Task<bool> compact(Session& session, const Conversation& conversation, model::ModelInfo model,
                   int64_t roomTokens, std::stop_token stop);

}  // namespace lockstep::agent
