#include "server/drafts/differences.hpp"

#include "base/failure.hpp"
#include "server/drafts/ignored.hpp"

namespace lockstep::drafts {
namespace {

using ContentReader = std::function<std::optional<workspace::Content>(const std::string&)>;

/// Nothing if a folder, or anything else that is no file, has that name.
std::optional<workspace::Content> fileBelow(const Path& root, const std::string& path) {
  const std::optional<tree::Folder> folder = tree::Folder::open(root, tree::parentPath(path));
  const std::string name(tree::baseName(path));
  const std::optional<tree::Stamp> stamp = folder ? folder->stamp(name) : std::nullopt;
  if (!folder || !stamp || (stamp->kind() != tree::Kind::file && stamp->kind() != tree::Kind::link))
    return std::nullopt;
  if (stamp->size > workspace::maxFileBytes) throw Failure(Fault::tooLarge, "it is over 64 MiB");
  return workspace::readDisk(*folder, name, path).content;
}

std::vector<Difference> differencesAt(std::set<std::string> paths, const Base& base,
                                      const ContentReader& now) {
  for (std::string& path : base.movedPaths()) paths.insert(std::move(path));
  std::vector<Difference> differences;
  for (const std::string& path : paths) {
    Difference difference{path};
    try {
      difference.now = now(path);
      difference.base = base.read(path);
      const auto& [one, other] = std::tie(difference.base, difference.now);
      if (digestIn(one) == digestIn(other) &&
          (!one || !other || modeOfContent(*one) == modeOfContent(*other))) {
        continue;
      }
    } catch (const Failure& failure) {
      difference.unreadable = failure.what();
    }
    differences.push_back(std::move(difference));
  }
  return differences;
}

class UpperWalk {
 public:
  UpperWalk(const Snapshot& start, const Base& base, const Upper& upper)
      : start_(start),
        base_(base),
        upper_(upper),
        ignored_(upper.overlay().target),
        sensitive_(start.facts().sensitive) {}

  Written written;

  void visitFolder(const tree::Folder& folder, const Snapshot::Listing& listing,
                   const std::string& path, bool covered) {
    covered = covered || isOpaque(folder.fd());
    std::set<std::string> names;
    for (const auto& [name, kind] : folder.list()) {
      names.insert(name);
      visit(folder, Snapshot::findIn(listing, name), tree::childPath(path, name), kind, covered);
    }
    for (const Snapshot::Entry& entry : listing) {
      const std::string child = tree::childPath(path, entry.name);
      if (!names.contains(entry.name) && (covered || upper_.isPinned(child)))
        noteGone(entry, child);
    }
  }

 private:
  void visit(const tree::Folder& parent, const Snapshot::Entry* entry, const std::string& path,
             tree::Kind kind, bool covered) {
    const std::string name(tree::baseName(path));
    const bool isFolder = kind == tree::Kind::folder;
    const bool isKnown = entry != nullptr && entry->isFolder() == isFolder;
    if (entry != nullptr && (!isKnown || kind == tree::Kind::other)) noteGone(*entry, path);
    if (kind == tree::Kind::other || workspace::isStagingName(name)) return;
    const std::optional<tree::Folder> folder = isFolder ? parent.child(name) : std::nullopt;
    if (name == ".git") {
      // Git writes its index even for `git status`, but its logs only when HEAD or a branch moves.
      if (folder && folder->stamp("logs")) written.ignored.insert(path + '/');
    } else if (isSensitive(path, entry, isFolder) ||
               (!isKnown && !base_.hasMoved(path) && ignored_.orPassing(path, isFolder))) {
      written.ignored.insert(isFolder ? path + '/' : path);
    } else if (folder) {
      visitFolder(*folder, isKnown ? start_.list(*entry) : Snapshot::Listing(), path, covered);
    } else {
      written.tracked.insert(path);
    }
  }

  bool isSensitive(const std::string& path, const Snapshot::Entry* entry, bool isFolder) const {
    if (entry != nullptr) return entry->source == Snapshot::Source::sensitive;
    return !isFolder && sensitive_.coversForCertain(path);
  }

  void noteGone(const Snapshot::Entry& entry, const std::string& path) {
    start_.forEachFile(entry, path, [&](const std::string& file, const Snapshot::Entry& kept) {
      if (upper_.isLost(file)) return;
      (kept.source == Snapshot::Source::sensitive ? written.ignored : written.tracked).insert(file);
    });
  }

  const Snapshot& start_;
  const Base& base_;
  const Upper& upper_;
  Ignored ignored_;
  workspace::SensitivePaths sensitive_;
};

class WorkspaceWalk {
 public:
  explicit WorkspaceWalk(Snapshot& start)
      : start_(start),
        inDraft_(start.overlays().front().target),
        inWorkspace_(start.overlays().front().real()),
        sensitive_(start.facts().sensitive) {}

  std::set<std::string> changed;

  void visitFolder(const tree::Folder& folder, const Snapshot::Listing& listing,
                   const std::string& path) {
    tree::requireWalkable(path);
    std::set<std::string> names;
    for (const Snapshot::Entry& entry : listing) names.insert(entry.name);
    for (tree::Folder::Item& item : folder.list()) names.insert(std::move(item.name));
    for (const std::string& name : names) {
      try {
        visit(folder, Snapshot::findIn(listing, name), name, tree::childPath(path, name));
      } catch (const Failure& failure) {
        if (failure.fault() != Fault::denied) throw;
      }
    }
  }

 private:
  void visit(const tree::Folder& parent, const Snapshot::Entry* entry, const std::string& name,
             const std::string& path) {
    if (name == ".git" || (entry != nullptr && entry->source == Snapshot::Source::sensitive))
      return;
    const std::optional<tree::Stamp> stamp = parent.stamp(name);
    const bool isFolder = stamp && stamp->kind() == tree::Kind::folder;
    const bool isKnown = stamp && entry != nullptr && entry->isFolder() == isFolder;
    if (entry != nullptr && !isKnown) {
      start_.forEachFile(*entry, path, [&](const std::string& file, const Snapshot::Entry& kept) {
        if (kept.source != Snapshot::Source::sensitive) changed.insert(file);
      });
    }
    // The way to the real files leaves out the rules from above the root, which the draft has too.
    if (!stamp || (!isKnown &&
                   (inWorkspace_.orPassing(path, isFolder) || inDraft_.byRules(path, isFolder)))) {
      return;
    }
    if (isFolder) {
      if (const std::optional<tree::Folder> folder = parent.child(name))
        visitFolder(*folder, isKnown ? start_.list(*entry) : Snapshot::Listing(), path);
    } else if (isKnown ? !start_.isUnchanged(*entry, parent, *stamp)
                       : !sensitive_.coversForCertain(path)) {
      changed.insert(path);
    }
  }

  Snapshot& start_;
  Ignored inDraft_;
  Ignored inWorkspace_;
  workspace::SensitivePaths sensitive_;
};

}  // namespace

Written Written::find(const Snapshot& start, const Base& base, const Upper& upper) {
  UpperWalk walk(start, base, upper);
  if (const std::optional<tree::Folder> top = upper.open(""))
    walk.visitFolder(*top, start.list(start.root()), "", false);
  return std::move(walk.written);
}

std::vector<Difference> differencesOfDraft(Snapshot& start, const Base& base, const Upper& upper) {
  const ContentReader now = [&](const std::string& path) -> std::optional<workspace::Content> {
    if (upper.at(path) != Upper::Has::nothing) return fileBelow(upper.overlay().upper(), path);
    const std::optional<Snapshot::Entry> file = start.find(path);
    if (!file || file->isFolder()) return std::nullopt;
    std::optional<std::string> bytes = start.bytesOf(*file);
    return bytes ? contentWith(std::move(*bytes), file->mode)
                 : fileBelow(upper.overlay().target, path);
  };
  return differencesAt(Written::find(start, base, upper).tracked, base, now);
}

std::vector<Difference> differencesOfWorkspace(Snapshot& start, const Base& base) {
  const Path real = start.overlays().front().real();
  WorkspaceWalk walk(start);
  if (const std::optional<tree::Folder> top = tree::Folder::open(real, ""))
    walk.visitFolder(*top, start.list(start.root()), "");
  return differencesAt(std::move(walk.changed), base,
                       [&](const std::string& path) { return fileBelow(real, path); });
}

}  // namespace lockstep::drafts
