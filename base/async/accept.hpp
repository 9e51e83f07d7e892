#pragma once

#include "base/async/stream.hpp"

namespace lockstep::async {

/// Waits for a listening socket's next connection, which is close-on-exec. Others get to run first,
/// so that a flood of connections cannot starve them. Throws only `Cancelled`.
Task<Fd> acceptNext(Stream& listener, std::stop_token stop);

}  // namespace lockstep::async
