#pragma once

#include <stop_token>
#include <string>

#include "server/view/view.hpp"

namespace lockstep::context {

/// The uncommitted changes in each root, staged or not, and the names of untracked files. A file
/// that may hold secrets is only named. Git runs in the sandbox, because a repository's
/// configuration can make it run anything.
Task<std::string> gitDiff(view::View& view, std::stop_token stop);

}  // namespace lockstep::context
