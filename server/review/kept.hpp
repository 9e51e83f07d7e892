#pragma once

#include "server/call/session_context.hpp"
#include "server/review/messages.hpp"
#include "workspace/paths/roots.hpp"

namespace lockstep::review {

/// Sets `kept` on the hunks that the user has kept. A hunk's id comes from its path and its changed
/// lines, so one that the agent changes again is up for review again.
Task<> markKept(call::SessionContext& session, DiffResult& diff);

/// Logs the chosen hunks of the session's marked `diff` as kept. Throws `notFound`, and keeps none,
/// if the path or a hunk is not in it.
void keep(call::SessionContext& session, const workspace::Roots& roots, const DiffResult& diff,
          const KeepParams& params);

}  // namespace lockstep::review
