#pragma once

#include <span>

#include "server/agent/session.hpp"

namespace lockstep::agent {

/// About how many tokens a model counts for the message's images.
int64_t imageTokens(const model::Message& message);

/// Replaces images with a line that says they are not shown: all of them, or only those since the
/// model's last reply. Says whether there were any.
bool withholdImages(std::span<model::Message> messages, bool all);

/// Like `Models::complete`. If the provider refuses a request that has images, it is sent without
/// the latest ones, and then without any. Whichever works is logged, and holds from then on.
/// A model that is known not to read images is sent none.
Task<model::Reply> completeWithImages(Session& session, model::Request request,
                                      const model::Observer& observer, int64_t seenSeq,
                                      std::stop_token stop);

}  // namespace lockstep::agent
