#pragma once

#include <string_view>

#include "server/call/tool.hpp"

namespace lockstep::tools {

/// All that `apply_patch` accepts: both forms, with digests.
const call::ToolSpec& wholePatchSpec();
/// The one form that this "provider/model" was trained on, with no digests.
const call::ToolSpec& patchSpecFor(std::string_view model);

}  // namespace lockstep::tools
