#pragma once

#include "server/session/elsewhere.hpp"
#include "server/session/recorder.hpp"

namespace lockstep::session {

/// Withdraws the last turn's open approvals, and gives each of its calls that has no result the
/// result `fault`. None is run.
void closeOpenCalls(Recorder& session, Fault fault);

/// What the present turn has changed, by the log alone. `elsewhere` is null for a session that
/// works here.
Task<events::TurnChanges> loggedChanges(Recorder& session, const Elsewhere* elsewhere);

/// Finishes the last turn as interrupted, if the log ends inside it.
Task<> finishInterruptedTurn(Recorder& session, const Elsewhere* elsewhere);
/// The same, without a look at any file.
Task<> abandonInterruptedTurn(Recorder& session);

}  // namespace lockstep::session
