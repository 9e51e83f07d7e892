#pragma once

namespace lockstep::acp {

/// `lockstep acp`: version 1 of the Agent Client Protocol on standard input and output.
int runAgent();

}  // namespace lockstep::acp
