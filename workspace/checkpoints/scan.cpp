#include "workspace/checkpoints/scan.hpp"

#include <algorithm>
#include <utility>

#include "base/failure.hpp"
#include "workspace/paths/git_layout.hpp"

namespace lockstep::checkpoints {
namespace {

using tree::childPath;
using tree::Kind;
using workspace::IgnoreRules;

std::optional<git::Tree> committedTreeOf(const Baseline::Node& node) {
  return node.tree ? node.checkout->repository()->tree(*node.tree) : std::nullopt;
}

/// A folder that may not be read is left as it was last seen: its files are not gone.
template <typename Action>
void unlessDenied(const Action& action) {
  try {
    action();
  } catch (const Failure& failure) {
    if (failure.fault() != Fault::denied) throw;
  }
}

std::vector<std::string> missingNames(const Baseline::Node& node,
                                      const std::vector<tree::Folder::Item>& items) {
  std::vector<std::string> missing;
  const auto check = [&](const std::string& name, const auto& /*known*/) {
    if (!std::ranges::binary_search(items, name, {}, &tree::Folder::Item::name))
      missing.push_back(name);
  };
  node.files.forEach(check);
  for (const auto& [name, child] : node.folders) check(name, child);
  return missing;
}

}  // namespace

bool Baseline::Scan::Place::formerlyIgnores(const std::string& name, bool isFolder) const {
  return formerlyIgnored || (formerRules && formerRules->ignores(name, isFolder));
}

Baseline::Scan::Scan(Baseline& baseline, std::stop_token stop)
    : baseline_(baseline),
      found_(baseline.found_),
      stop_(std::move(stop)),
      presuming_(!baseline.sweptAt_) {}

void Baseline::Scan::lookAgain(const std::string& path, Depth depth) {
  unlessDenied([&] { path.empty() ? listRoot(depth) : lookAtEntry(path, depth); });
}

void Baseline::Scan::listRoot(Depth depth) {
  const std::string path;
  const std::optional<tree::Folder> folder = tree::Folder::open(baseline_.root_, path);
  if (!folder) {
    baseline_.stalePaths_.invalidate(path);
    return;
  }
  Place place{*folder, *baseline_.top_, path};
  list(place, nullptr, depth);
}

void Baseline::Scan::lookAtEntry(const std::string& path, Depth depth) {
  const std::string parent(tree::parentPath(path));
  Node* node = baseline_.findNode(parent);
  if (node == nullptr) return;
  const std::optional<tree::Folder> folder = tree::Folder::open(baseline_.root_, parent);
  if (!folder) {
    lookAgain(parent, Depth::tree);
    return;
  }
  const std::string name(tree::baseName(path));
  if (const auto child = node->folders.find(name); child != node->folders.end()) {
    child->second->listed = false;
  }
  visit({*folder, *node, parent, committedTreeOf(*node)}, name, depth);
}

void Baseline::Scan::list(Place& place, const Place* parent, Depth depth) {
  if (stop_.stop_requested()) throw Cancelled();
  tree::requireWalkable(place.path);
  Node& node = place.node;
  baseline_.stalePaths_.add(place.path);
  const std::vector<tree::Folder::Item> items = place.folder.list();
  if (reloadRules(place, parent, items)) depth = Depth::tree;

  const auto isGitLink = [](const auto& item) {
    return item.name == ".git" && item.kind == Kind::file;
  };
  if (parent != nullptr && std::any_of(items.begin(), items.end(), isGitLink)) openSubmodule(place);
  if (const auto own = baseline_.checkouts_.find(place.path); own != baseline_.checkouts_.end()) {
    node.checkout = own->second;
    node.tree = own->second->tree();
  }
  place.committed = committedTreeOf(node);

  for (const std::string& name : missingNames(node, items)) {
    removeFile(node, childPath(place.path, name));
    removeFolder(node, childPath(place.path, name));
  }
  for (const tree::Folder::Item& item : items) visit(place, item.name, depth);
  node.files.shrink();
  node.listed = true;
}

/// True if the rules may have changed, here or above.
bool Baseline::Scan::reloadRules(Place& place, const Place* parent,
                                 const std::vector<tree::Folder::Item>& items) {
  Node& node = place.node;
  std::vector<std::optional<tree::Stamp>> stamps;
  for (const tree::Folder::Item& item : items) {
    if (IgnoreRules::isIgnoreFile(item.name)) stamps.push_back(place.folder.stamp(item.name));
  }
  const bool hasOwn = !stamps.empty();
  if (parent == nullptr) {
    const auto outer = baseline_.outerIgnoreStamps();
    stamps.insert(stamps.end(), outer.begin(), outer.end());
  }
  // Each folder that has been given rules has this entry, so a new one never looks up to date.
  stamps.emplace_back();
  const bool isNew = node.ignoreFiles.empty();
  const bool changedAbove = parent != nullptr && parent->formerRules;
  if (stamps == node.ignoreFiles && !changedAbove) return false;

  const std::string_view name = tree::baseName(place.path);
  if (!isNew) {
    place.formerRules = node.rules;
  } else if (changedAbove) {
    place.formerRules = parent->formerRules->enter(name);
  }
  if (parent == nullptr) {
    node.rules = IgnoreRules::forRoot(baseline_.root_);
  } else {
    node.rules = hasOwn ? parent->node.rules.enter(name) : parent->node.rules.enterPlain(name);
  }
  node.ignoreFiles = std::move(stamps);
  return true;
}

/// Only a repository whose data lies in the root's protected git directory is relied on. A command
/// could remove any other along with the files.
void Baseline::Scan::openSubmodule(Place& place) {
  const auto outer = baseline_.checkouts_.find("");
  if (outer == baseline_.checkouts_.end() || baseline_.checkouts_.contains(place.path)) return;
  const Path folder = baseline_.root_ / place.path;
  const std::optional<workspace::GitLayout> layout = workspace::findGitLayout(folder);
  if (!layout || layout->workTree != folder ||
      !isWithin(layout->gitDir, outer->second->repository()->commonDir())) {
    return;
  }
  if (auto repository = git::Repository::open(folder)) {
    auto checkout = std::make_shared<Checkout>(std::move(repository), place.path, "");
    if (presuming_) checkout->loadIndex();
    baseline_.checkouts_[place.path] = std::move(checkout);
  }
}

void Baseline::Scan::visit(const Place& place, const std::string& name, Depth depth) {
  if (name == ".git") return;
  const std::optional<tree::Stamp> stamp = place.folder.stamp(name);
  const Kind kind = stamp ? stamp->kind() : Kind::other;
  const bool isFile = kind == Kind::file || kind == Kind::link;
  if (!isFile) removeFile(place.node, childPath(place.path, name));
  if (kind != Kind::folder && place.node.folders.contains(name)) {
    removeFolder(place.node, childPath(place.path, name));
  }
  if (stamp && isFile) visitFile(place, name, *stamp);
  if (kind == Kind::folder) unlessDenied([&] { visitFolder(place, name, depth); });
}

void Baseline::Scan::visitFolder(const Place& place, const std::string& name, Depth depth) {
  const std::string path = childPath(place.path, name);
  const auto entry = place.committed ? place.committed->find(name) : std::nullopt;
  const bool isCommitted = entry && !entry->isBlob();
  const bool ignored = place.node.leavesOut(name, true);
  const bool known = place.node.folders.contains(name);
  if (!known) {
    const std::vector<Path>& excluded = baseline_.options_.excluded;
    if (ignored && !isCommitted) return;
    if (std::find(excluded.begin(), excluded.end(), baseline_.root_ / path) != excluded.end())
      return;
  }
  const std::optional<tree::Folder> folder = place.folder.child(name);
  if (!folder) {
    removeFolder(place.node, path);
    return;
  }

  if (!known) place.node.folders[name] = std::make_unique<Node>();
  Node& node = *place.node.folders[name];
  const auto tree = entry && entry->isTree() ? std::optional(entry->id) : std::nullopt;
  const bool recommitted = node.tree != tree && !baseline_.checkouts_.contains(path);
  if (depth == Depth::listing && node.listed && !recommitted && node.ignored == ignored) return;

  Place inner{*folder, node, path};
  inner.formerlyIgnored = known ? node.ignored && !ignored : place.formerlyIgnores(name, true);
  if (!known && baseline_.sweptAt_ && !inner.formerlyIgnored) found_.createdFolders.push_back(path);
  node.checkout = place.node.checkout;
  node.tree = tree;
  node.ignored = ignored;
  node.sensitive = place.node.sensitive || baseline_.options_.sensitive.isCertain(path);
  list(inner, &place, depth);
  if (ignored && !isCommitted) removeFolder(place.node, path);
}

void Baseline::Scan::visitFile(const Place& place, const std::string& name,
                               const tree::Stamp& listed) {
  const auto entry = place.committed ? place.committed->find(name) : std::nullopt;
  const bool isCommitted = entry && entry->isBlob();
  const bool ignored = !isCommitted && place.node.leavesOut(name, false);
  std::optional<TrackedFile> known = place.node.files.find(name);
  const bool isNew = !known;
  if (ignored && isNew) return;

  const std::string path = childPath(place.path, name);
  ScannedFile sighting{
      .folder = place.folder,
      .name = name,
      .path = path,
      .stamp = listed,
      .sensitive = place.node.sensitive || baseline_.options_.sensitive.isCertain(path),
      .initial = !baseline_.sweptAt_,
      .presumeCommitted = isNew && presuming_,
      .committed = isCommitted ? std::optional(entry->id) : std::nullopt,
      .checkout = place.node.checkout.get()};
  const tree::Stamp& stamp = sighting.stamp;
  if (stamp.links > 1 && baseline_.hardLinked_.insert(path).second) sawNewHardLink_ = true;

  if (known && known->stamp == stamp && !known->racy) {
    keepSecured(known->version, sighting);
  } else {
    const int64_t beforeReading = tree::fileClockNow();
    std::optional<Version> version = baseline_.capturer_.captureLatest(sighting);
    const bool racy = stamp.isRacy(beforeReading);
    if (!version) {
      removeFile(place.node, path);
      return;
    }
    version->writtenAt = stamp.changed;
    if (!known) {
      noteArrival(place, sighting, *version);
    } else {
      const TrackedFile& old = *known;
      if (old.stamp.inode != stamp.inode) departed_[old.stamp.inode] = sighting.sensitive;
      // What is lost is known by its stamp, so only the stamp can say whether it changed.
      const bool byStamp = old.version.loss != Loss::none || version->loss != Loss::none;
      if (!old.version.sameAs(*version)) {
        auto& into = byStamp && old.stamp == stamp ? found_.adjustments : found_.changes;
        into.push_back({path, old.version, version});
      }
    }
    known = TrackedFile{stamp, std::move(*version), racy};
  }
  // A file that has just become ignored was compared one last time.
  if (ignored) {
    found_.adjustments.push_back({path, known->version, std::nullopt});
    place.node.files.erase(name);
  } else {
    place.node.files.put(name, std::move(*known));
  }
}

/// For a file that has not changed, under a HEAD that may have.
void Baseline::Scan::keepSecured(Version& version, const ScannedFile& sighting) const {
  const bool isCommitted = sighting.committed == version.id;
  if (isCommitted && version.copy) {
    version.copy.reset();
    version.repository = sighting.checkout->repository();
  } else if (!isCommitted && version.repository) {
    if (std::optional<Version> fresh = baseline_.capturer_.capture(sighting)) {
      found_.adjustments.push_back({sighting.path, version, fresh});
      version = std::move(*fresh);
    }
  }
}

/// Undo deletes what a command created, so a file that was merely out of sight must not pass for
/// new.
void Baseline::Scan::noteArrival(const Place& place, const ScannedFile& sighting,
                                 const Version& version) {
  if (!baseline_.sweptAt_) return;
  const int64_t lastSweep = *baseline_.sweptAt_;
  Change change{sighting.path, std::nullopt, version};
  const bool wasIgnored =
      place.formerlyIgnores(sighting.name, false) || place.node.leavesOut(sighting.name, false);
  if (wasIgnored && sighting.stamp.changed < lastSweep) {
    found_.adjustments.push_back(std::move(change));
    return;
  }
  if (place.formerlyIgnores(sighting.name, false)) {
    change.before = Version{.loss = Loss::untracked};
  } else if (sighting.stamp.links == 1) {
    const std::optional<int64_t> born = place.folder.birthTime(sighting.name);
    if (born && *born < lastSweep) arrivals_.push_back({found_.changes.size(), sighting.stamp});
  }
  found_.changes.push_back(std::move(change));
}

void Baseline::Scan::findDoubtful(Node& node, const std::string& path,
                                  std::vector<std::string>& folders) const {
  std::vector<std::string> doubtful;
  node.files.forEach([&](const std::string& name, const TrackedFile& file) {
    if (file.version.repository &&
        !node.checkout->vouchesFor(childPath(path, name), file.stamp, file.version.id)) {
      doubtful.push_back(name);
    }
  });
  for (const std::string& name : doubtful) node.files.erase(name);
  if (!doubtful.empty()) folders.push_back(path);
  for (auto& [name, child] : node.folders) findDoubtful(*child, childPath(path, name), folders);
}

void Baseline::Scan::confirmPresumed() {
  presuming_ = false;
  std::vector<std::string> folders;
  findDoubtful(*baseline_.top_, "", folders);
  for (const std::string& folder : folders) lookAgain(folder, Depth::listing);
}

void Baseline::Scan::finish() {
  for (const Arrival& arrival : std::exchange(arrivals_, {})) {
    Change& change = found_.changes[arrival.change];
    const auto source = departed_.find(arrival.stamp.inode);
    if (source == departed_.end()) {
      change.before = Version{.loss = Loss::untracked};
    } else if (source->second) {
      change.after = Capturer::lost(arrival.stamp, Loss::sensitive);
      Node* node = baseline_.findNode(tree::parentPath(change.path));
      if (node == nullptr) continue;
      const std::string_view name = tree::baseName(change.path);
      if (std::optional<TrackedFile> file = node->files.find(name)) {
        file->version = *change.after;
        node->files.put(name, std::move(*file));
      }
    }
  }
}

void Baseline::Scan::removeFile(Node& node, const std::string& path) {
  std::optional<TrackedFile> file = node.files.find(tree::baseName(path));
  if (!file) return;
  departed_[file->stamp.inode] = file->version.loss == Loss::sensitive;
  found_.changes.push_back({path, std::move(file->version), std::nullopt});
  node.files.erase(tree::baseName(path));
}

void Baseline::Scan::removeFolder(Node& parent, const std::string& path) {
  const auto folder = parent.folders.find(tree::baseName(path));
  if (folder == parent.folders.end()) return;
  Node& node = *folder->second;
  for (const std::string& name : missingNames(node, {})) {
    removeFile(node, childPath(path, name));
    removeFolder(node, childPath(path, name));
  }
  baseline_.stalePaths_.remove(path);
  baseline_.checkouts_.erase(path);
  parent.folders.erase(folder);
}

}  // namespace lockstep::checkpoints
