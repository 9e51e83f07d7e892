#pragma once

#include <string>
#include <string_view>

#include "base/files.hpp"

/// Paths that are relative to a root, and joined by slashes. The root itself is "".
namespace lockstep::tree {

std::string childPath(std::string_view folder, std::string_view name);
std::string_view parentPath(std::string_view path);
std::string_view baseName(std::string_view path);
/// Whether `path` is `folder` or lies below it.
bool isAtOrBelow(std::string_view path, std::string_view folder);
Path absolutePath(const Path& root, std::string_view path);

/// How many folders lie between the root and the path.
size_t depthOf(std::string_view path);

}  // namespace lockstep::tree
