#pragma once

#include <string>

#include "server/session/recorder.hpp"
#include "workspace/patch/selection.hpp"

namespace lockstep::session {

/// Replaces a selection, wherever it has moved to by then, in a call of `apply_patch`. Throws why
/// nothing was written, such as `stale` if the selected text has been edited.
Task<> patchRange(Recorder& session, workspace::RootedPath path, workspace::SelectedText place,
                  std::string text, std::stop_token stop);

}  // namespace lockstep::session
