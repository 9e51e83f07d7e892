#pragma once

#include <string>
#include <vector>

#include "protocol/json.hpp"

namespace lockstep::extensions {

/// Replaces every occurrence of the texts in a tool's result with "[redacted]". It cannot change
/// the result's shape, `ok` or `error.code`, so it can hide things but not forge them.
void redactResult(Json& result, const std::vector<std::string>& texts);

}  // namespace lockstep::extensions
