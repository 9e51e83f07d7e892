#pragma once

#include <string_view>

#include "base/files.hpp"

/// Work inside a folder that commands can write, such as a box's home. Nothing here follows a link
/// below `base`, since a command could have aimed one at the user's files.
namespace lockstep::sandbox {

/// Makes the folder, writable, and its parents, replacing whatever else is in their way.
Fd makeFolderBeneath(const Path& base, const Path& relative);

/// Replaces the file.
void writeBeneath(const Path& base, const Path& relative, std::string_view bytes);

/// Makes sure that there is a regular file.
void touchBeneath(const Path& base, const Path& relative);

/// Makes a link, unless something is there already.
void linkBeneath(const Path& base, const Path& relative, const Path& target);

/// Removes as much as it can, read-only folders included. Never throws.
void removeTree(const Path& path);

}  // namespace lockstep::sandbox
