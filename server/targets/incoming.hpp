#pragma once

#include <functional>

#include "server/events/changes.hpp"
#include "server/review/messages.hpp"
#include "server/review/net_change.hpp"
#include "server/session/recorder.hpp"

namespace lockstep::targets {

/// Asks the worker's `copy/read`.
using Fetch = std::function<Task<Json>(Json params)>;

/// Makes in the draft the changes that a worker's event describes, and stores both sides for undo.
/// So the draft gets exactly what the log says. The user is told of each file that is left out.
/// Throws `denied` if content does not match its digest.
Task<> bringHome(session::Recorder& session, const events::FilesChanged& changed,
                 const Fetch& fetch);

/// Those of the logged changes that the files below `root` got. It blocks.
review::ChangesByPath changesThatArrived(review::ChangesByPath logged, const Path& root);

/// The states that commands saw stay on the target, so this goes by the log: a command is current
/// if each file that the log names is now as it was then.
Task<review::EvidenceResult> evidenceByLog(session::Recorder& session);

}  // namespace lockstep::targets
