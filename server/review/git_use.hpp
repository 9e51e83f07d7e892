#pragma once

#include <cstdint>
#include <optional>

#include "base/files.hpp"

namespace lockstep::review {

/// When git last rewrote the root's files, as `stash`, `checkout` and `reset` do and `commit` does
/// not, in seconds since 1970. It reads the end of the reflog, and blocks.
std::optional<int64_t> lastCheckoutIn(const Path& root);

}  // namespace lockstep::review
