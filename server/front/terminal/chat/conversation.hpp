#pragma once

#include "server/front/terminal/run.hpp"

namespace lockstep::terminal {

/// Whether standard input and output are a terminal that can move its cursor.
bool canConverse();

/// `lockstep` with no subcommand. It takes no `prompt` or `json`. Returns 0, or 128 and the number
/// of the signal that ended it.
int runConversation(const config::Paths& paths, const config::Settings& settings, const Path& root,
                    const RunOptions& options);

}  // namespace lockstep::terminal
