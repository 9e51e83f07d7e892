#pragma once

#include "protocol/transport.hpp"

namespace lockstep::lsp {

/// `lockstep serve`: speaks the protocol on standard input and output until `exit` or their end.
int runServer();
/// The same over any transport. Returns the exit code.
Task<int> serve(protocol::Transport& transport);

}  // namespace lockstep::lsp
