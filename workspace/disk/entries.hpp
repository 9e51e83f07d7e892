#pragma once

#include <cstdint>

#include "workspace/paths/roots.hpp"

/// Changes to the tree that need no intent, since each is one step and replaces nothing. None
/// follows a link, and all block.
namespace lockstep::workspace {

/// Makes the folders that the path needs. False if a file or a link is in the way.
bool makeFoldersFor(const RootedPath& path);
/// These two make such folders too. They return false if they did nothing, as when the name is
/// taken.
bool moveEntry(const RootedPath& from, const RootedPath& to);
bool makeOwnerOnlyFolder(const RootedPath& path);
void setFolderMode(const RootedPath& path, uint32_t mode);

}  // namespace lockstep::workspace
