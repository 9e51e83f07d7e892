#include "workspace/tree/name_index.hpp"

#include <utility>

#include "base/failure.hpp"

namespace lockstep::tree {

NameIndex::NameIndex(Path root, std::shared_ptr<Watcher> watcher, Wanted wanted, size_t watchLimit)
    : root_(root),
      wanted_(std::move(wanted)),
      stalePaths_(std::move(root), std::move(watcher), Interest::names, watchLimit) {}

void NameIndex::refresh(const std::stop_token& stop) {
  stop_ = stop;
  for (const std::string& path : unreadable_) stalePaths_.invalidate(path);
  try {
    const Staleness stale = stalePaths_.poll();
    for (const std::string& path : stale.trees) lookAgain(path, Depth::tree);
    for (const std::string& path : stale.listings) lookAgain(path, Depth::listing);
  } catch (...) {
    stalePaths_.invalidate("");
    throw;
  }
}

void NameIndex::lookAgain(const std::string& path, Depth depth) {
  if (path.empty()) {
    if (const std::optional<Folder> root = Folder::open(root_, path)) {
      list(*root, path, depth);
    } else {
      forget(path);
      stalePaths_.invalidate(path);
    }
    return;
  }
  const std::string parentName(parentPath(path));
  if (!folders_.contains(parentName)) return;
  try {
    const std::optional<Folder> parent = Folder::open(root_, parentName);
    const std::optional<Stamp> stamp =
        parent ? parent->stamp(std::string(baseName(path))) : std::nullopt;
    if (!parent || !stamp) {
      forget(path);
    } else if (depth == Depth::tree || stamp->kind() != Kind::folder) {
      visit(*parent, path, stamp->kind(), depth);
    } else if (folders_.contains(path)) {
      if (const auto folder = parent->child(std::string(baseName(path))))
        list(*folder, path, depth);
    }
  } catch (const Failure& failure) {
    if (failure.fault() != Fault::denied) throw;
    unreadable_.insert(parentName);
  }
}

void NameIndex::visit(const Folder& parent, const std::string& path, Kind kind, Depth depth) {
  const bool wanted = wanted_(path, kind);
  if (wanted || kind != Kind::folder) forget(path);
  if (!wanted && kind != Kind::folder) return;

  const std::string name(baseName(path));
  folders_[std::string(parentPath(path))].insert(name);
  if (wanted) {
    found_[path] = kind;
    if (kind == Kind::folder) stalePaths_.addBeneath(path);
    return;
  }
  found_.erase(path);
  if (depth == Depth::listing && folders_.contains(path)) return;
  try {
    if (const std::optional<Folder> folder = parent.child(name)) {
      list(*folder, path, Depth::tree);
    } else {
      forget(path);
    }
  } catch (const Failure& failure) {
    if (failure.fault() != Fault::denied) throw;
    unreadable_.insert(path);
  }
}

void NameIndex::list(const Folder& folder, const std::string& path, Depth depth) {
  if (stop_.stop_requested()) throw Cancelled();
  requireWalkable(path);
  stalePaths_.add(path);
  const std::vector<Folder::Item> items = folder.list();
  unreadable_.erase(path);
  std::set<std::string> unseen = folders_[path];
  for (const Folder::Item& item : items) {
    const bool known = unseen.erase(item.name) != 0;
    const std::string child = childPath(path, item.name);
    if (known || item.kind == Kind::folder || wanted_(child, item.kind)) {
      visit(folder, child, item.kind, depth);
    }
  }
  for (const std::string& name : unseen) forget(childPath(path, name));
}

void NameIndex::forget(const std::string& path) {
  if (found_.erase(path) != 0) stalePaths_.remove(path);
  unreadable_.erase(path);
  if (const auto parent = folders_.find(parentPath(path)); parent != folders_.end()) {
    parent->second.erase(std::string(baseName(path)));
  }
  const auto folder = folders_.extract(path);
  if (!folder) return;
  stalePaths_.remove(path);
  for (const std::string& name : folder.mapped()) forget(childPath(path, name));
}

}  // namespace lockstep::tree
