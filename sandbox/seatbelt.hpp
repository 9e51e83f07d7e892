#pragma once

#include <string>
#include <vector>

#include "sandbox/backend.hpp"

namespace lockstep::sandbox {

/// A macOS sandbox profile. Paths are parameters, so that no file name can become a rule.
struct SeatbeltProfile {
  std::string text;
  /// "NAME=path", each for one `-D`.
  std::vector<std::string> parameters;
};

/// Denies by default. `supervisor` is the one program of Lockstep's that it may execute.
SeatbeltProfile seatbeltProfile(const Policy& policy, const BoxOptions& options,
                                const Path& supervisor);

}  // namespace lockstep::sandbox
