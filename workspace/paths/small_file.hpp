#pragma once

#include <optional>
#include <string>

#include "base/files.hpp"
#include "workspace/paths/roots.hpp"

namespace lockstep::workspace {

/// Reads one of the small files that git keeps, such as `.gitignore`. A repository can put anything
/// in its place, so what is not a readable regular file of a sane size counts as absent.
std::optional<std::string> readSmallFile(const Path& path, LastLink last = LastLink::follow,
                                         size_t sizeLimit = size_t{4} << 20);

}  // namespace lockstep::workspace
