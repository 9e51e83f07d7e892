#pragma once

#include "server/model/types.hpp"

namespace lockstep::model {

/// Removes the reasoning that a provider refuses once anything before it has changed. Claude signs
/// its thinking together with the system prompt, the tools and all earlier messages. Other models'
/// reasoning stays, since some of them refuse a call that comes back without it.
void dropBoundReasoning(std::span<Message> messages);

}  // namespace lockstep::model
