#pragma once

#include <optional>

#include "base/files.hpp"

namespace lockstep {

/// `lib/lockstep`, beside this program's `bin`, where the Linux packages carry their libraries and
/// a bubblewrap. None for a build that uses the system's.
const std::optional<Path>& carriedFolder();

}  // namespace lockstep
