#pragma once

#include "server/session/session.hpp"

namespace lockstep::targets {

/// If this process holds that session's draft, and the draft has a target, its work runs there from
/// now on. Nothing is contacted before its first turn.
void sendAwayIfTargeted(session::Session& session);

}  // namespace lockstep::targets
