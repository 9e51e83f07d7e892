#include "server/review/restore.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/failure.hpp"
#include "server/review/keeper.hpp"
#include "workspace/disk/entries.hpp"
#include "workspace/disk/slot.hpp"

namespace lockstep::review {
namespace {

std::optional<workspace::Content> contentOfSide(const events::LoggedChange::Side& side,
                                                checkpoints::Store& store, SealedStore& sealed) {
  if (!side.exists) return std::nullopt;
  std::optional<std::string> bytes = side.digest ? store.get(*side.digest) : sealed.open(side.id);
  if (!bytes) {
    throw Failure(Fault::conflict, std::string(checkpoints::explain(checkpoints::Loss::pruned)));
  }
  workspace::Content content(std::move(*bytes));
  content.symlink = side.mode == checkpoints::linkMode;
  if (!content.symlink) content.mode = side.mode & checkpoints::permissionBits;
  return content;
}

}  // namespace

workspace::RootedPath placeOf(const workspace::Roots& roots, const std::string& name) {
  workspace::RootedPath path = roots.resolve(name, workspace::LastLink::keep);
  if (path.name != name) throw Failure(Fault::conflict, "a folder on its path is now a link");
  return path;
}

bool canMove(const workspace::RootedPath& from, const workspace::RootedPath& to) {
  return tree::Stamp::of(from.absolute()) && !tree::Stamp::of(to.absolute());
}

void makeFolders(const workspace::Roots& roots, const std::map<std::string, uint32_t>& modes,
                 std::map<std::string, uint32_t>& made) {
  for (const auto& [name, mode] : modes) {
    try {
      if (workspace::makeOwnerOnlyFolder(placeOf(roots, name))) made[name] = mode;
    } catch (const Failure&) {
      continue;  // The files that belong there will say why.
    }
  }
}

void setFolderModes(const workspace::Roots& roots, const std::map<std::string, uint32_t>& modes) {
  for (auto entry = modes.rbegin(); entry != modes.rend(); ++entry) {
    try {
      workspace::setFolderMode(placeOf(roots, entry->first), entry->second);
    } catch (const Failure&) {
      continue;  // Someone has moved it already.
    }
  }
}

bool isInTheWay(const std::set<std::string, std::less<>>& deleted, const std::string& path) {
  const auto below = deleted.lower_bound(path + '/');
  if (below != deleted.end() && below->starts_with(path + '/')) return true;
  for (auto above = tree::parentPath(path); !above.empty(); above = tree::parentPath(above)) {
    if (deleted.contains(above)) return true;
  }
  return false;
}

bool holdsOtherFiles(const workspace::RootedPath& path,
                     const std::set<std::string, std::less<>>& leaving) {
  const std::optional<tree::Folder> folder = tree::Folder::open(path.root, path.relative);
  if (!folder) return false;
  tree::requireWalkable(path.relative);
  return std::ranges::any_of(folder->list(), [&](const tree::Folder::Item& item) {
    const workspace::RootedPath child{path.root, tree::childPath(path.relative, item.name),
                                      tree::childPath(path.name, item.name)};
    return item.kind == tree::Kind::folder ? holdsOtherFiles(child, leaving)
                                           : !leaving.contains(child.name);
  });
}

bool restoreSealed(const workspace::RootedPath& path, const events::LoggedChange& step,
                   checkpoints::Store& store, SealedStore& sealed, bool dryRun) {
  using Side = events::LoggedChange::Side;
  const std::optional<workspace::Content> expected = contentOfSide(step.before, store, sealed);
  const std::optional<workspace::Content> target = contentOfSide(step.after, store, sealed);
  const std::optional<workspace::Content> now = workspace::readDisk(path).content;
  if (Side::of(now) == Side::of(target)) return false;
  if (workspace::digestIn(now) != workspace::digestIn(expected)) {
    throw Failure(Fault::conflict, "it has changed since, and a sensitive file is never merged");
  }
  if (dryRun) return true;
  if (!workspace::makeFoldersFor(path))
    throw Failure(Fault::conflict, "a file has taken its folder's place");

  const workspace::WriteIntent::File file{path, workspace::newStagingName(),
                                          workspace::digestIn(now), workspace::digestIn(target)};
  const workspace::DiskOptions options;
  std::vector<std::string> notes;
  workspace::Slot slot(file, options, notes);
  try {
    if (target) slot.stage(*target, workspace::openRegular(path));
    slot.advance(target);
  } catch (const Failure&) {
    slot.dropSpare();
    throw;
  }
  slot.retire();
  slot.syncFolder();
  return true;
}

std::optional<std::string> whyStuck(const workspace::RootedPath& path) {
  // The folders below the nearest one that exists are made as needed.
  Path nearest = path.absolute().parent_path();
  while (nearest != path.root && nearest.has_relative_path() && !tree::Stamp::of(nearest)) {
    nearest = nearest.parent_path();
  }
  const std::optional<tree::Stamp> stamp = tree::Stamp::of(nearest);
  if (stamp && stamp->kind() != tree::Kind::folder) return "a file has taken its folder's place";
  if (::access(nearest.c_str(), W_OK | X_OK) != 0) return "its folder is read-only";

  Keeper::Look look{tree::Folder::open(path.root, tree::parentPath(path.relative)),
                    std::string(tree::baseName(path.relative))};
  if (look.folder) look.stamp = look.folder->stamp(look.name);
  if (look.isOpenForWriting() == true) return "another process has it open for writing";
  return std::nullopt;
}

}  // namespace lockstep::review
