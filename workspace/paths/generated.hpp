#pragma once

#include <optional>
#include <string_view>

/// Names of what a package manager or a build can make again. Where such a path is also ignored,
/// undo keeps nothing of it.
namespace lockstep::workspace {

/// A name that only tools give to a folder, such as `node_modules`.
bool isToolFolderName(std::string_view name);
/// A name that people use too, such as `target`. It is a build's only at the top of a project.
bool isOutputFolderName(std::string_view name);
/// A file that marks the top of a project, such as `Cargo.toml`.
bool isProjectFileName(std::string_view name);
/// Notes and data, which are more likely a person's than a build's.
bool isDocument(std::string_view path);
bool isCompilerOutput(std::string_view path);
/// Whether the path is named like a build's output, or lies in a folder that is.
bool mayBeGenerated(std::string_view path);
/// The `.git` folder that holds a path, or is that path.
std::optional<std::string_view> gitFolderOf(std::string_view path);

}  // namespace lockstep::workspace
