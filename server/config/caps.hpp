#pragma once

#include "server/config/settings.hpp"

namespace lockstep::config {

/// Reads the team policy into `settings.team`, and brings `settings.values` within it, with a
/// warning for each value that it overrules. A file that is there but cannot be used is an error.
/// A server on another machine than the user's is held to the policies of both.
void applyTeamPolicy(Settings& settings, const Path& own);

}  // namespace lockstep::config
