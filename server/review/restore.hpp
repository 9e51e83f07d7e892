#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "server/events/logged_change.hpp"
#include "server/review/sealed_store.hpp"
#include "workspace/disk/content.hpp"

/// What undo does on disk beside the write path, which would copy and log the content: moves,
/// folders and sensitive files. Nothing here follows a link or replaces what it has not checked.
/// Everything blocks.
namespace lockstep::review {

/// A path as the log spells it. Throws `conflict` if a link now lies on the way.
workspace::RootedPath placeOf(const workspace::Roots& roots, const std::string& name);

/// Whether `from` exists, and `to` does not.
bool canMove(const workspace::RootedPath& from, const workspace::RootedPath& to);

/// Makes those that are missing, open to their owner until `setFolderModes`, and adds them to
/// `made`.
void makeFolders(const workspace::Roots& roots, const std::map<std::string, uint32_t>& modes,
                 std::map<std::string, uint32_t>& made);
void setFolderModes(const workspace::Roots& roots, const std::map<std::string, uint32_t>& modes);
/// Whether one of `deleted` lies above or below the path.
bool isInTheWay(const std::set<std::string, std::less<>>& deleted, const std::string& path);
/// Whether the path is a folder with a file below it that is not one of `leaving`.
bool holdsOtherFiles(const workspace::RootedPath& path,
                     const std::set<std::string, std::less<>>& leaving);

/// Takes a sensitive file from the step's `before` to its `after`. False if it is there already.
/// Throws `conflict` if it is neither.
bool restoreSealed(const workspace::RootedPath& path, const events::LoggedChange& step,
                   checkpoints::Store& store, SealedStore& sealed, bool dryRun);

/// Why the write path would fail on this file, if that can be told.
std::optional<std::string> whyStuck(const workspace::RootedPath& path);

}  // namespace lockstep::review
