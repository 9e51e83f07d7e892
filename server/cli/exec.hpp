#pragma once

#include <string>
#include <vector>

namespace lockstep::cli {

/// `lockstep exec`: runs the words as one command in the default sandbox, and returns its exit
/// code, or 125 if the sandbox could not be set up. It runs the event loop itself.
int runExec(const std::vector<std::string>& command);

}  // namespace lockstep::cli
