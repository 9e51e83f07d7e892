#pragma once

#include <string>
#include <vector>

#include "server/call/session_context.hpp"
#include "server/commands/buffer_copies.hpp"

namespace lockstep::commands {

/// What became of a command's changes to files with unsaved text.
struct BufferEdits {
  /// The files that took them, as results name them.
  std::vector<std::string> changed;
  /// For the model, about those that did not.
  std::vector<std::string> notes;
};

/// Carries each change over to its buffer through the write path, merged with whatever was typed
/// while the command ran. Where the two overlap, the user's text stays.
Task<BufferEdits> applyToBuffers(edits::Files& files, call::SessionContext& session,
                                 std::string callId, std::vector<ChangedCopy> changes);

}  // namespace lockstep::commands
