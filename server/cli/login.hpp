#pragma once

#include <string>

#include "base/async/task.hpp"
#include "server/cli/context.hpp"

namespace lockstep::cli {

/// Reads a line from the terminal without showing it.
Task<std::string> readUnseenLine(std::string prompt);

/// `lockstep login PROVIDER [--remove]`: stores a key that is typed unseen or piped in.
int runLogin(const Context& context, const std::string& provider, bool remove);

}  // namespace lockstep::cli
