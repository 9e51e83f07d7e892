#pragma once

namespace lockstep::lsp {

/// `lockstep serve`: speaks the protocol on standard input and output until `exit` or their end.
int runServer();

}  // namespace lockstep::lsp
