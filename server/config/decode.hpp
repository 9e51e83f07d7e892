#pragma once

#include "server/config/paths.hpp"
#include "server/config/settings.hpp"

namespace lockstep::config {

inline constexpr int64_t defaultMaxSubagents = 4;

/// Fills in the typed members from `settings.values`, which the schema has accepted.
void decodeValues(Settings& settings, const Paths& paths, const Path& root);

/// The mode of that name, which the schema has accepted.
Mode modeNamed(std::string_view name);

/// Expands `~`, and takes a relative path from `root`.
Path resolveSettingPath(std::string_view text, const Paths& paths, const Path& root);

}  // namespace lockstep::config
