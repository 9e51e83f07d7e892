#pragma once

#include "protocol/transport.hpp"

namespace lockstep::targets {

/// The far end of a `Copy`. It keeps the files and a state folder of its own in a throwaway folder,
/// does the work that home asks for until the link ends, and then removes all of it.
int runWorker(protocol::Transport& link);

}  // namespace lockstep::targets
