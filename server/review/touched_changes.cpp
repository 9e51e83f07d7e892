#include "server/review/touched_changes.hpp"

#include <algorithm>
#include <set>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/paths/generated.hpp"

namespace lockstep::review {
namespace {

/// Git's own data is restored only along with its repository. Otherwise undo would take back the
/// files of a commit, and every `git status` would be a change.
bool isInLivingRepository(const Touched& touched, std::string_view path) {
  const std::optional<std::string_view> git = workspace::gitFolderOf(path);
  if (!git) return false;
  const auto folder = touched.folders.find(std::string(*git));
  const bool wasRemoved = folder != touched.folders.end() && folder->second;
  return !wasRemoved && tree::Stamp::of(Path(*git) / "HEAD");
}

bool isChange(const Stretch& stretch) {
  return stretch.after && stretch.before.side != stretch.after->side;
}

/// The change in which the file that `stretch` leads to left its old place.
const Stretch* sourceOf(const Touched& touched, const Stretch& stretch) {
  const auto source = touched.files.find(stretch.from);
  if (source == touched.files.end() || !stretch.after || !stretch.after->side.exists)
    return nullptr;
  for (const Stretch& left : source->second.stretches) {
    if (isChange(left) && left.before.side.exists) return &left;
  }
  return nullptr;
}

/// The stretches of files that were not kept, but only moved, so that undo can move them back.
std::set<const Stretch*> movedUnkept(const Touched& touched) {
  std::set<const Stretch*> moved;
  for (const auto& [path, file] : touched.files) {
    for (const Stretch& stretch : file.stretches) {
      const Stretch* source = sourceOf(touched, stretch);
      if (source != nullptr && source->after && stretch.after &&
          source->before.loss != checkpoints::Loss::none && !source->after->side.exists &&
          !stretch.before.side.exists && source->before.side == stretch.after->side) {
        moved.insert({source, &stretch});
      }
    }
  }
  return moved;
}

/// Emacs makes and removes such a link by itself, as a buffer is changed and saved.
bool isEmacsLock(const std::string& path, const Stretch& stretch) {
  const LoggedChange::Side& side =
      stretch.before.side.exists || !stretch.after ? stretch.before.side : stretch.after->side;
  return tree::baseName(path).starts_with(".#") && side.mode == checkpoints::linkMode;
}

bool isWorthLogging(const Touched& touched, const std::string& path, const TouchedFile& file,
                    const Stretch& stretch, Keeper& keeper) {
  if (!stretch.after || !isChange(stretch)) return false;
  if (file.ignored && isEmacsLock(path, stretch)) return false;
  if (file.wholeFolder) return keeper.scopeOf(path, true) >= Keeper::Scope::ignored;
  if (stretch.before.loss == checkpoints::Loss::untracked) return stretch.after->side.exists;
  if (sourceOf(touched, stretch) != nullptr) return !isInLivingRepository(touched, stretch.from);
  if (!stretch.before.side.exists) {
    // It counts if it was not ignored when it was made, even if the command has since hidden it.
    return keeper.scopeOf(path, false) >=
           (file.ignored ? Keeper::Scope::tracked : Keeper::Scope::ignored);
  }
  return !isInLivingRepository(touched, path);
}

void nameLoss(LoggedChange& change, checkpoints::Loss loss) {
  if (!isValidUtf8(change.path)) loss = checkpoints::Loss::badName;
  if (loss == checkpoints::Loss::none) return;
  change.notKept = checkpoints::explain(loss);
  change.before.id.clear();
  change.after.id.clear();
}

void addFolders(TouchedChanges& changes, const Touched& touched, const Keeper& keeper) {
  for (const auto& [path, mode] : touched.folders) {
    const std::optional<tree::Stamp> now = tree::Stamp::of(path);
    const bool exists = now && now->kind() == tree::Kind::folder;
    if (exists == mode.has_value() || !isValidUtf8(path)) continue;
    if (!mode) {
      changes.createdFolders.push_back(keeper.roots().nameOf(path));
    } else if (!isInLivingRepository(touched, path)) {
      changes.removedFolders[keeper.roots().nameOf(path)] = *mode;
    }
  }
}

}  // namespace

void closeAll(Touched& touched, Keeper& keeper) {
  for (auto& [path, file] : touched.files) {
    if (!file.isOpen()) continue;
    if (file.isNewAndIgnored() && keeper.scopeOf(path, false) != Keeper::Scope::tracked) continue;
    try {
      const Keeper::Look look = keeper.lookAt(path);
      if (file.wasWrittenSince(look.stamp)) file.stretches.back().uncertain = true;
      file.stretches.back().after = keeper.keep(path, look, file, false);
      file.stamp = look.stamp;
    } catch (const Failure&) {
      file.stretches.back().after = {{.exists = true, .id = "unreadable"},
                                     checkpoints::Loss::unreadable};
    }
  }
}

TouchedChanges changesOf(const Touched& touched, const UnlistedFolders& unlisted, Keeper& keeper) {
  TouchedChanges changes;
  const std::set<const Stretch*> moved = movedUnkept(touched);
  std::map<std::pair<size_t, bool>, std::vector<LoggedChange>> batches;
  for (const auto& [path, file] : touched.files) {
    size_t count = 0;
    for (const Stretch& stretch : file.stretches) {
      const bool movesBack = moved.contains(&stretch);
      if (!stretch.after || (!movesBack && !isWorthLogging(touched, path, file, stretch, keeper))) {
        continue;
      }
      LoggedChange change{keeper.roots().nameOf(path), stretch.before.side, stretch.after->side};
      if (sourceOf(touched, stretch) != nullptr) change.from = keeper.roots().nameOf(stretch.from);
      nameLoss(change, movesBack ? checkpoints::Loss::none
                                 : std::max(stretch.before.loss, stretch.after->loss));
      if (change.before.digest) changes.writtenAt[*change.before.digest] = stretch.before.writtenAt;
      batches[{count++, stretch.uncertain}].push_back(std::move(change));
      if (file.stretches.size() == 1 && !stretch.before.side.exists && !stretch.uncertain &&
          file.stamp) {
        changes.made[path] = *file.stamp;
      }
    }
  }
  for (const auto& [folder, reason] : unlisted) {
    batches[{0, false}].push_back({.path = keeper.roots().nameOf(folder) + '/',
                                   .before = {.exists = true},
                                   .after = {.exists = tree::Stamp::of(folder).has_value()},
                                   .notKept = reason});
  }
  changes.batches.reserve(batches.size());
  for (auto& [order, batch] : batches) changes.batches.push_back({order.second, std::move(batch)});
  addFolders(changes, touched, keeper);
  return changes;
}

}  // namespace lockstep::review
