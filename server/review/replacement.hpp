#pragma once

#include <stop_token>
#include <vector>

#include "base/async/task.hpp"
#include "server/review/commands.hpp"

namespace lockstep::review {

/// Waits until another file stands at one of the paths, and returns that path.
Task<Path> awaitReplacement(std::vector<SensitivePath> paths, std::stop_token stop);

}  // namespace lockstep::review
