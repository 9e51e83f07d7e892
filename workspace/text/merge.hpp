#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lockstep::workspace {

/// Carries the change from `base` to `changed` over to `current`, which also grew out of `base`.
/// Every other byte of `current` is kept. Gives nothing if both touched one line, or added lines at
/// one place, in different ways. Binary content merges only if one side left it alone.
std::optional<std::string> mergeThreeWay(std::string_view base, std::string_view changed,
                                         std::string_view current);

/// Whether `current` already has all of the change from `base` to `changed`, whatever its line
/// endings and whatever else was changed in it.
bool containsChange(std::string_view base, std::string_view changed, std::string_view current);

}  // namespace lockstep::workspace
