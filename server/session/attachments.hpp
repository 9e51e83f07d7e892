#pragma once

#include <vector>

#include "server/session/recorder.hpp"

namespace lockstep::session {

/// Reads a prompt's files and MCP resources, and checks and scales its images. What cannot be
/// attached gets an `error`: the prompt is not lost for it, and the model hears why it is missing.
/// `stop` ends only the wait for an MCP server.
Task<std::vector<events::Attachment>> attach(Recorder& session,
                                             std::vector<Prompt::Attachment> context,
                                             std::stop_token stop);

}  // namespace lockstep::session
