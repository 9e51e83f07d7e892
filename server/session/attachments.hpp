#pragma once

#include <vector>

#include "server/session/recorder.hpp"

namespace lockstep::session {

inline constexpr size_t mostAttachments = 200;

/// Turns each item that stands for a symbol into the lines of that symbol.
Task<> resolveGiven(Recorder& session, std::vector<Prompt::Attachment>& context,
                    std::stop_token stop);

/// Appends what the `@` mentions in `text` name, unless it is there already.
Task<> addMentioned(Recorder& session, std::vector<Prompt::Attachment>& context,
                    std::string_view text, std::stop_token stop);

/// Reads a prompt's files, folders and MCP resources, and checks and scales its images. What cannot
/// be attached gets an `error`: the prompt is not lost for it, and the model hears why it is
/// missing. `stop` ends only the waits for other programs.
Task<std::vector<events::Attachment>> attach(Recorder& session,
                                             std::vector<Prompt::Attachment> context,
                                             std::stop_token stop);

}  // namespace lockstep::session
