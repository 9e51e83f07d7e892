#pragma once

#include "server/agent/session.hpp"

namespace lockstep::agent {

/// The tools to tell the model of: all but those that cannot work here, or that a rule denies
/// whatever the arguments. The mode does not count, since it may change at any step.
Task<call::Toolset> toolsToOffer(const Session& session, call::Toolset all);

/// Whether the editor has no language server yet, but would bring the language tools with one.
bool awaitsLanguageServers(const Session& session);

}  // namespace lockstep::agent
