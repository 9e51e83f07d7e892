#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.hpp"

/// Whole-file I/O for Lockstep's own state and settings. The user's files go through `workspace/`.
namespace lockstep {

using Path = std::filesystem::path;

/// Opens close-on-exec. A file that this creates is owner-only.
Fd openFile(const Path& path, int flags);

/// The file's bytes, or nothing if it does not exist. Any other fault throws.
std::optional<std::string> readFileIfPresent(const Path& path);

/// Makes the folder and its missing parents, each owner-only from creation.
void makePrivateFolders(const Path& path);

enum class Durability { cached, synced };

/// Replaces the file atomically with an owner-only one, making its folder if needed.
void writePrivateFile(const Path& path, std::string_view bytes, Durability durability);

/// Makes the folder's entries durable.
void syncFolder(const Path& path);

/// Whether `path` is `folder` or lies below it, by spelling alone.
bool isWithin(const Path& path, const Path& folder);

}  // namespace lockstep
