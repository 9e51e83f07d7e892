#include "server/drafts/pins.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "server/drafts/ignored.hpp"

namespace lockstep::drafts {

Pins::Pins(Snapshot& start, Upper& upper)
    : start_(start),
      upper_(upper),
      real_(upper.overlay().real()),
      stale_(real_, watcher_, tree::Interest::contents, tree::Notifier::fairShare()) {}

void Pins::pinOnly(const std::vector<std::string>& names) {
  for (const std::string& name : names) lookAt(name, tree::deepestFolder);
  hideArrivals();
  if (mustForget_) forgetLookups();
}

void Pins::doubtHardLinks() {
  for (const std::string& path : std::exchange(hardLinked_, {})) stale_.invalidate(path);
}

void Pins::forgetLookups() {
  drafts::forgetLookups(upper_.overlay().target);
  mustForget_ = false;
  ++generation_;
}

bool Pins::catchUp() {
  const ScopeExit release([&] { start_.closeRepositories(); });
  // A folder may go while its files are being pinned.
  constexpr int mostAttempts = 4;
  for (int attempt = 1;; ++attempt) {
    try {
      lookAtStale();
      return std::exchange(pinned_, false);
    } catch (const Failure& failure) {
      stale_.invalidate("");
      forgetLookups();
      if (attempt < mostAttempts) continue;
      throw Failure(failure.fault(), fmt::format("The draft cannot be kept apart from what has "
                                                 "changed in the workspace. {}",
                                                 failure.what()));
    }
  }
}

void Pins::lookAtStale() {
  const tree::Staleness stale = stale_.poll();
  for (const std::string& path : stale.trees) {
    // Until now the user's rules showed through, and may have let a new file pass for ignored.
    const bool isRules = workspace::IgnoreRules::isIgnoreFile(tree::baseName(path));
    if (isRules) mustForget_ = true;
    lookAt(isRules ? std::string(tree::parentPath(path)) : path, tree::deepestFolder + 1);
  }
  for (const std::string& path : stale.listings) lookAt(path, 1);
  isFirst_ = false;
  hideArrivals();
  if (mustForget_) forgetLookups();
  for (const std::string& path : std::exchange(restoredFolders_, {})) warnIfInUse(path);
}

void Pins::lookAt(const std::string& path, size_t levels) {
  const std::string parentPath(tree::parentPath(path));
  const std::optional<Entry> parent = start_.find(parentPath);
  if (!parent || !parent->isFolder()) return;
  const std::optional<tree::Folder> real = tree::Folder::open(real_, parentPath);
  if (path.empty()) {
    if (real) compareFolder(*parent, *real, path, levels);
  } else if (real) {
    const Snapshot::Listing listing = start_.list(*parent);
    compare(Snapshot::findIn(listing, tree::baseName(path)), *real, path, levels, true);
  } else {
    lookAt(parentPath, tree::deepestFolder + 1);
  }
}

void Pins::compareFolder(const Entry& entry, const tree::Folder& real, const std::string& path,
                         size_t levels) {
  stale_.add(path);
  const bool isOriginal = !replaced_.contains(path);
  const Snapshot::Listing listing = start_.list(entry);
  for (const tree::Folder::Item& item : real.list()) {
    if (Snapshot::findIn(listing, item.name) == nullptr)
      compare(nullptr, real, tree::childPath(path, item.name), 0, isOriginal);
  }
  for (const Entry& child : listing)
    compare(&child, real, tree::childPath(path, child.name), levels - 1, isOriginal);
}

void Pins::compare(const Entry* entry, const tree::Folder& parent, const std::string& path,
                   size_t levels, bool parentIsOriginal) {
  const std::string name(tree::baseName(path));
  const std::optional<tree::Stamp> stamp = parent.stamp(name);
  const bool isFolder = stamp && stamp->kind() == tree::Kind::folder;
  if (entry == nullptr) {
    if (!stamp || name == ".git") return;
    // What was there at the start, and is not in the snapshot, was ignored.
    const bool isNew = stamp->changed >= start_.facts().startedAt || !parentIsOriginal;
    if (isNew) arrivals_.push_back({path, isFolder});
    userBuilds_.note(path, *stamp, isNew);
    return;
  }
  if (!entry->isFolder() && !entry->isKept()) return;
  if (upper_.isPinned(path)) {
    if (stamp) seal(path);
    return;
  }
  if (!entry->isFolder()) {
    if (!stamp || !start_.isUnchanged(*entry, parent, *stamp)) {
      restore(*entry, path);
    } else if (stamp->links > 1) {
      hardLinked_.insert(path);
    }
    return;
  }
  if (isFirst_ && isFolder && stamp->inode != entry->stamp) replaced_[path] = stamp->inode;
  // The overlay may still hold a folder that has been replaced, and then shows nothing in it.
  const auto replaced = replaced_.find(path);
  if (!isFolder ||
      stamp->inode != (replaced == replaced_.end() ? entry->stamp : replaced->second)) {
    stale_.remove(path);
    restore(*entry, path);
  } else if (levels > 0) {
    try {
      if (const std::optional<tree::Folder> real = parent.child(name))
        compareFolder(*entry, *real, path, levels);
    } catch (const Failure& failure) {
      // What may not be read here cannot be read in the draft either.
      if (failure.fault() != Fault::denied) throw;
    }
  }
}

void Pins::restore(const Entry& entry, const std::string& path) {
  const Upper::Has has = upper_.at(path);
  if (has == Upper::Has::nothing || (has == Upper::Has::folder && entry.isFolder())) {
    const std::string_view parentPath = tree::parentPath(path);
    upper_.copyUp(parentPath);
    // Through the mount if possible, so that a command that is using the folder sees it too.
    const std::optional<tree::Folder> shown =
        tree::Folder::open(upper_.overlay().target, parentPath);
    if (!shown) throw Failure(Fault::stale, fmt::format("{} keeps changing.", parentPath));
    restoreIn(*shown, entry, path);
    if (upper_.at(path) == Upper::Has::nothing && !entry.isFolder()) return;
  }
  if (upper_.at(path) == Upper::Has::folder) {
    seal(path);
    restoredFolders_.push_back(path);
  }
  upper_.notePinned(path);
  pinned_ = true;
}

void Pins::restoreIn(const tree::Folder& parent, const Entry& entry, const std::string& path) {
  const Upper::Has has = upper_.at(path);
  // Where the user has put a folder in a file's place, or the reverse, the mount refuses.
  const auto besideTheMount = [&] {
    mustForget_ = true;
    return upper_.copyUp(tree::parentPath(path));
  };
  if (!entry.isFolder()) {
    if (has != Upper::Has::nothing) return;
    const auto isUntouched = [&] { return upper_.at(path) == Upper::Has::nothing; };
    if (const std::optional<std::string> bytes = start_.bytesOf(entry)) {
      if (!placeFile(parent, entry.name, *bytes, entry.mode, isUntouched))
        placeFile(besideTheMount(), entry.name, *bytes, entry.mode, isUntouched);
      return;
    }
    upper_.noteLost(path);
    if (entry.isKept()) {
      warn(
          fmt::format("{} has changed in the workspace, and git no longer has what it held at the "
                      "draft's start, so the draft cannot keep that.",
                      path));
    }
    return;
  }
  if (has != Upper::Has::nothing && has != Upper::Has::folder) return;
  std::optional<tree::Folder> folder = parent.child(entry.name);
  if (folder) {
    upper_.copyUp(path);
  } else {
    // The mount would make it opaque at once, so a crash would leave its other files deleted.
    const tree::Folder holder = besideTheMount();
    if (::mkdirat(holder.fd(), entry.name.c_str(), S_IRWXU) == 0)
      std::ignore = ::fchmodat(holder.fd(), entry.name.c_str(),
                               static_cast<mode_t>(entry.mode & ALLPERMS), 0);
    folder = holder.child(entry.name);
  }
  if (!folder) throw Failure(Fault::ioError, fmt::format("Cannot make {} in the draft.", path));
  for (const Entry& child : start_.list(entry))
    restoreIn(*folder, child, tree::childPath(path, child.name));
}

void Pins::hideArrivals() {
  std::vector<Arrival> arrivals = std::exchange(arrivals_, {});
  // The draft's own rules decide about the rest, so the user's new ones must be gone first.
  std::erase_if(arrivals, [&](const Arrival& arrival) {
    const bool isRules = workspace::IgnoreRules::isIgnoreFile(tree::baseName(arrival.path));
    if (isRules) seal(arrival.path);
    return isRules;
  });
  if (arrivals.empty()) return;
  if (mustForget_) forgetLookups();
  Ignored inDraft(upper_.overlay().target);
  Ignored inWorkspace(real_);
  for (const auto& [path, isFolder] : arrivals) {
    if (inDraft.byRules(path, isFolder)) continue;
    // A folder that the draft has stopped ignoring is not new.
    if (isFolder && hasOwnRulesFor(path) && inWorkspace.byRules(path, true)) {
      const std::optional<tree::Folder> parent = tree::Folder::open(real_, tree::parentPath(path));
      const auto born = parent ? parent->birthTime(std::string(tree::baseName(path))) : 0;
      if (born.value_or(0) < start_.facts().startedAt) continue;
    }
    seal(path);
  }
}

bool Pins::hasOwnRulesFor(std::string_view path) {
  while (!path.empty()) {
    path = tree::parentPath(path);
    for (const std::string name : {".gitignore", ".ignore"}) {
      const std::string rules = tree::childPath(path, name);
      if (upper_.at(rules) == Upper::Has::nothing) continue;
      const std::optional<Entry> original = start_.find(rules);
      const std::optional<tree::Folder> folder = upper_.open(path);
      const std::optional<tree::Stamp> stamp = folder ? folder->stamp(name) : std::nullopt;
      if (!folder || !stamp || stamp->kind() != tree::Kind::file) {
        if (original) return true;
      } else if (!original || !start_.isUnchanged(*original, *folder, *stamp)) {
        return true;
      }
    }
  }
  return false;
}

/// The overlay cannot list a folder whose real one is gone until it has looked it up again.
void Pins::warnIfInUse(const std::string& path) {
  const std::optional<tree::Folder> own = upper_.open(path);
  const std::optional<tree::Folder> shown = tree::Folder::open(upper_.overlay().target, path);
  const auto isWhiteout = [](const auto& item) { return item.kind == tree::Kind::other; };
  if (!own || !shown || std::ranges::all_of(own->list(), isWhiteout) || !shown->list().empty())
    return;
  warn(
      fmt::format("{}/ was deleted in the workspace while a command of the draft was using it. "
                  "The draft still has its files, but cannot list them until that command ends.",
                  path));
}

void Pins::warn(std::string text) {
  constexpr size_t mostWarnings = 10;
  if (warned_.size() < mostWarnings && warned_.insert(text).second)
    warnings_.push_back(std::move(text));
}

void Pins::seal(const std::string& path) {
  if (upper_.seal(path)) mustForget_ = true;
}

}  // namespace lockstep::drafts
