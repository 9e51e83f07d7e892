#pragma once

#include <optional>
#include <string_view>

/// Names of what a package manager or a build can make again. Where such a path is also ignored,
/// undo keeps nothing of it.
namespace lockstep::review {

/// The innermost dependency or build folder that holds a relative path, or is that path.
std::optional<std::string_view> generatedFolderOf(std::string_view path, bool isFolder);
bool isCompilerOutput(std::string_view path);
/// The `.git` folder that holds a path, or is that path.
std::optional<std::string_view> gitFolderOf(std::string_view path);

}  // namespace lockstep::review
