#pragma once

#include <vector>

#include "sandbox/backend.hpp"

namespace lockstep::sandbox {

/// The folders in which the user's package managers keep what they have downloaded, where they
/// exist. Each is below the folder that holds that manager's settings and credentials.
std::vector<PackageCache> findPackageCaches(const Environment& environment, const Host& host);

}  // namespace lockstep::sandbox
