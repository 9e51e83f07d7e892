#pragma once

#include <vector>

#include "sandbox/host.hpp"
#include "server/config/check.hpp"
#include "server/config/settings.hpp"

namespace lockstep::targets {

/// For `lockstep doctor`: whether this machine has the program that reaches each target. It
/// connects to none.
std::vector<config::Check> checkTargets(const config::Settings& settings,
                                        const sandbox::UntrustedFolders& untrusted);

}  // namespace lockstep::targets
