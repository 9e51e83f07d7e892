#pragma once

namespace lockstep::secrets {

/// Keeps this process's memory out of core dumps and, on Linux, from the user's other processes.
void keepMemoryPrivate();

}  // namespace lockstep::secrets
