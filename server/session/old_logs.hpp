#pragma once

#include "server/call/tool.hpp"
#include "server/events/turn.hpp"
#include "server/journal/log.hpp"

namespace lockstep::session {

/// The members that an event would have if it were logged today: the wording of calls and results,
/// and a turn's files. Null if it lacks none. It blocks.
Json derivedMembers(const events::Event& event, const journal::Blobs& blobs,
                    const call::Toolset& builtIn);

/// The files that a turn's diff shows.
events::TurnChanges changesInDiff(std::string_view diff);

}  // namespace lockstep::session
