#pragma once

#include <vector>

#include "server/session/recorder.hpp"

namespace lockstep::session {

/// Reads a prompt's files, and checks and scales its images. What cannot be attached gets an
/// `error`: the prompt is not lost for it, and the model hears why it is missing.
Task<std::vector<events::Attachment>> attach(Recorder& session,
                                             std::vector<Prompt::Attachment> context);

}  // namespace lockstep::session
