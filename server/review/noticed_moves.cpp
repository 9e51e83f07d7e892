#include "server/review/noticed_changes.hpp"

namespace lockstep::review {

void NoticedChanges::hearMove(const sandbox::FileNotice& notice) {
  const std::string& source = notice.source;
  const std::string& target = notice.path;
  if (tree::isAtOrBelow(target, source) || tree::isAtOrBelow(source, target)) return;
  // `mv a folder` tries this first, and fails.
  if (!notice.mayReplace && tree::Stamp::of(target)) return;
  std::vector<Arrival> arrivals;
  if (notice.kind == sandbox::FileNotice::Kind::exchange) depart(target, source, false, arrivals);
  depart(source, target, false, arrivals);
  for (const Arrival& arrival : arrivals) arrive(arrival);
}

void NoticedChanges::noteIfMadeEarly(const sandbox::FileNotice& notice) {
  const bool madeEarly = notice.source.empty()
                             ? tree::fileClockNow() < startedAt_ && !tree::Stamp::of(notice.path)
                             : madeEarly_.contains(notice.source);
  if (madeEarly) madeEarly_.insert(notice.path);
}

bool NoticedChanges::isOlderThanCommand(const std::string& path) const {
  if (madeEarly_.contains(path)) return false;
  const Keeper::Look look = keeper_.lookAt(path);
  return look.folder && look.stamp &&
         look.folder->birthTime(look.name).value_or(look.stamp->modified) < startedAt_;
}

void NoticedChanges::depart(const std::string& source, const std::string& target, bool carried,
                            std::vector<Arrival>& arrivals) {
  using Scope = Keeper::Scope;
  const std::optional<tree::Stamp> stamp = tree::Stamp::of(source);
  if (!stamp) return;
  const bool isFolder = stamp->kind() == tree::Kind::folder;
  const Scope leaves = scopeOf(source, isFolder);
  const Scope enters = scopeOf(target, isFolder);
  const auto known = touched_.files.find(source);
  const bool isKnown = known != touched_.files.end() && known->second.wholeFolder == isFolder;
  if (!isKnown && !carried && leaves < Scope::ignored && enters < Scope::ignored) return;
  // What a build has just made in its own folder is simply new in its final place.
  const bool goesBack = isKnown || leaves >= Scope::ignored ||
                        (leaves == Scope::exempt && isOlderThanCommand(source));

  if (isFolder && (leaves >= Scope::ignored || !goesBack)) {
    if (!goesBack && enters < Scope::ignored) return;
    if (goesBack) touchFolder(source);
    if (enters != Scope::outside) touchFolder(target);
    const Keeper::Look look = keeper_.lookAt(source);
    const std::optional<tree::Folder> folder =
        look.folder ? look.folder->child(look.name) : std::nullopt;
    if (!folder) return;
    tree::requireWalkable(source);
    for (const tree::Folder::Item& item : folder->list()) {
      depart(tree::childPath(source, item.name), tree::childPath(target, item.name), goesBack,
             arrivals);
    }
    return;
  }

  Arrival arrival{.path = target, .wholeFolder = isFolder};
  if (goesBack) {
    const TouchedFile& file =
        touch(source, {.ignored = leaves != Scope::tracked, .wholeFolder = isFolder});
    const Stretch& stretch = file.stretches.back();
    arrival.from = stretch.from.empty() && stretch.before.side.exists ? source : stretch.from;
    arrival.sensitive = file.sensitive;
    keeper_.noteLeaving(source);
  } else {
    arrival.foreign = leaves == Scope::outside && isOlderThanCommand(source);
  }
  arrivals.push_back(std::move(arrival));
}

void NoticedChanges::arrive(const Arrival& arrival) {
  using Scope = Keeper::Scope;
  const std::string& path = arrival.path;
  const Scope scope = scopeOf(path, arrival.wholeFolder);
  if (scope == Scope::outside) return;
  if (scope == Scope::exempt && arrival.from.empty() && !touched_.files.contains(path)) return;
  TouchedFile& file = touch(path, {.ignored = scope != Scope::tracked,
                                   .sensitive = arrival.sensitive,
                                   .wholeFolder = arrival.wholeFolder});
  file.sensitive = file.sensitive || arrival.sensitive;
  file.wholeFolder = file.wholeFolder || arrival.wholeFolder;
  if (arrival.wholeFolder) wholeFolders_.insert(path);
  Stretch& stretch = file.stretches.back();
  if (!arrival.from.empty()) stretch.from = arrival.from == path ? "" : arrival.from;
  if (arrival.foreign && !file.ignored && !stretch.before.side.exists) {
    stretch.before = {{.exists = true, .id = "outside"}, checkpoints::Loss::untracked};
  }
  writeJournal(path, file);
}

}  // namespace lockstep::review
