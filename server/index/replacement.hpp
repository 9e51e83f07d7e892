#pragma once

#include <stop_token>
#include <vector>

#include "base/async/task.hpp"
#include "server/index/sensitive_path.hpp"

namespace lockstep::index {

/// Waits until another file stands at one of the paths, and returns that path.
Task<Path> awaitReplacement(std::vector<SensitivePath> paths, std::stop_token stop);

}  // namespace lockstep::index
