#include "server/index/path_index.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>
#include <unordered_set>

#include "base/text.hpp"
#include "workspace/paths/generated.hpp"
#include "workspace/paths/protected.hpp"
#include "workspace/paths/small_file.hpp"
#include "workspace/scan/ignore.hpp"

namespace lockstep::index {
namespace {

using tree::Kind;

bool isDotGit(std::string_view name) {
  return name.size() == 4 && name.front() == '.' && asciiLower(name) == ".git";
}

/// Where package managers install. What lies there was published, so it is no secret, and a mask
/// would keep them from replacing it. These are also most of a project's folders.
bool holdsDependencies(std::string_view name) {
  return name == "node_modules" || name == "site-packages" || name == "bower_components";
}

std::optional<uint64_t> inodeOf(const Path& path) {
  const std::optional<tree::Stamp> stamp = tree::Stamp::of(path);
  return stamp ? std::optional(stamp->inode) : std::nullopt;
}

std::optional<uid_t> ownerOf(const Path& path) {
  struct stat info{};
  return ::lstat(path.c_str(), &info) == 0 ? std::optional(info.st_uid) : std::nullopt;
}

/// Empty if it cannot be read, or is too large to be a key.
std::string bytesOfKey(const Path& file) {
  constexpr size_t largestKey = size_t{256} << 10;
  return workspace::readSmallFile(file, workspace::LastLink::keep, largestKey).value_or("");
}

/// Python's virtual environments are often called `.env`.
bool isVirtualEnvironment(const Path& folder) {
  return asciiLower(folder.filename().native()).starts_with(".env") &&
         inodeOf(folder / "pyvenv.cfg");
}

/// Whether a command could get into a folder that cannot be listed: by name, or as its owner.
bool canBeEntered(const Path& folder) {
  struct stat info{};
  return ::access(folder.c_str(), X_OK) == 0 ||
         (::lstat(folder.c_str(), &info) == 0 && info.st_uid == ::geteuid());
}

}  // namespace

std::vector<Path> outermostRoots(const workspace::Roots& roots) {
  std::vector<Path> outermost = roots.paths();
  std::erase_if(outermost, [&](const Path& root) {
    return std::any_of(roots.paths().begin(), roots.paths().end(),
                       [&](const Path& other) { return other != root && isWithin(root, other); });
  });
  return outermost;
}

std::vector<Path> enclosingWorkTrees(const workspace::Roots& roots, const Path& home) {
  std::vector<Path> trees;
  for (const Path& root : outermostRoots(roots)) {
    if (inodeOf(root / ".git")) continue;
    const std::optional<workspace::GitLayout> layout = workspace::findGitLayout(root);
    if (layout && ownerOf(layout->workTree) == ownerOf(root) && !roots.locate(layout->workTree) &&
        !isWithin(home, layout->workTree) &&
        std::ranges::find(trees, layout->workTree) == trees.end()) {
      trees.push_back(layout->workTree);
    }
  }
  return trees;
}

bool PathIndex::isWanted(const Path& root, const std::string& path, Kind kind) const {
  const std::string_view name = tree::baseName(path);
  if (isDotGit(name) || (name == "HEAD" && kind == Kind::file)) return true;
  // The index does not look inside what it finds.
  if (kind == Kind::folder && holdsDependencies(name)) return true;
  if (kind != Kind::folder && workspace::SensitivePaths::isSuspect(path)) return true;
  return sensitive_.isCertain(path) && (kind != Kind::folder || !isVirtualEnvironment(root / path));
}

void PathIndex::refresh(const workspace::Roots& roots, const std::stop_token& stop) {
  roots_ = roots;
  std::vector<Path> outermost = outermostRoots(roots);
  for (Path& workTree : enclosingWorkTrees(roots, paths_.home)) {
    outermost.push_back(std::move(workTree));
  }
  std::erase_if(indexes_, [&](const auto& index) {
    return std::find(outermost.begin(), outermost.end(), index.first) == outermost.end();
  });
  for (const Path& root : outermost) {
    std::unique_ptr<tree::NameIndex>& index = indexes_[root];
    if (!index) {
      // The folders past this many are polled, which for names alone takes one `lstat` each.
      constexpr size_t mostWatches = 4096;
      const auto wanted = [this, root](const std::string& path, Kind kind) {
        // A root has an index of its own, to which the user's patterns are relative.
        const bool isRoot =
            kind == Kind::folder && !roots_.locate(root) && roots_.locate(root / path);
        return isRoot || isWanted(root, path, kind);
      };
      index = std::make_unique<tree::NameIndex>(
          root, watchers_.of(root), wanted, std::min(mostWatches, tree::Notifier::fairShare() / 2));
    }
    index->refresh(stop);
  }
}

bool PathIndex::isIndexed(const Path& path) const {
  return std::ranges::any_of(indexes_, [&](const auto& index) {
    return isWithin(path, index.first) && path.native() != index.first.native();
  });
}

std::vector<SensitivePath> PathIndex::sensitivePaths() {
  if (indexes_.empty()) return {};
  if (!tracked_) {
    const Path& root = roots_.paths().front();
    tracked_.emplace(paths_.filesState(root) / "masked", paths_.workspaceState(root) / "masked");
  }
  Found found;
  std::vector<Path> suspects;
  const std::set<Path> copies = copiesOfTracked();
  for (const auto& [root, index] : indexes_) {
    for (const auto& [path, kind] : index->found()) {
      if (isDotGit(tree::baseName(path))) readGitConfigAt((root / path).parent_path());
      const bool certain = sensitive_.isCertain(path);
      if (!certain && (kind == Kind::folder || !workspace::SensitivePaths::isSuspect(path)))
        continue;
      const Path real = kind == Kind::link ? workspace::realPath(root / path) : root / path;
      if (isIndexed(real) && (certain || !copies.contains(real))) collect(real, certain, found);
      if (!certain && kind == Kind::file) suspects.push_back(real);
    }
    for (const std::string& path : index->unreadable()) {
      const Path folder = root / path;
      if (const auto inode = inodeOf(folder); inode && !path.empty() && canBeEntered(folder)) {
        found[folder] = {folder, true, *inode};
      }
    }
    if (!index->found().contains(".git")) readGitConfigAt(root);
  }
  collectStrays(found);
  publishCleared(suspects, found);

  std::vector<SensitivePath> paths;
  std::unordered_set<std::string_view> folders;
  for (auto& [name, sensitive] : found) {
    std::string_view above = name;
    while (!above.empty() && !folders.contains(above)) above = tree::parentPath(above);
    if (!above.empty()) continue;
    if (sensitive.folder) folders.insert(name);
    paths.push_back(std::move(sensitive));
  }
  tracked_->remember(paths);
  return paths;
}

std::set<Path> PathIndex::copiesOfTracked() {
  std::map<std::string_view, std::vector<Path>> byName;
  // Elsewhere, a copy is a template that the user is about to fill in.
  std::set<Path> inBuildFolders;
  for (const auto& [root, index] : indexes_) {
    for (const auto& [path, kind] : index->found()) {
      if (kind == Kind::file && workspace::SensitivePaths::isSuspect(path) &&
          !sensitive_.isCertain(path)) {
        byName[tree::baseName(path)].push_back(root / path);
        if (workspace::mayBeGenerated(path)) inBuildFolders.insert(root / path);
      }
    }
  }
  std::set<Path> copies;
  for (const auto& [name, paths] : byName) {
    const auto isBuilt = [&](const Path& path) { return inBuildFolders.contains(path); };
    if (paths.size() == 1 || std::ranges::none_of(paths, isBuilt)) continue;
    std::set<std::string> originals;
    std::vector<Path> untracked;
    for (const Path& path : paths) {
      const std::optional<tree::Stamp> stamp = tree::Stamp::of(path);
      const std::optional<Path> workTree = workTreeOf(path);
      if (!stamp || !workTree || !tracked_->holds(*workTree, path, *stamp)) {
        untracked.push_back(path);
      } else if (std::string bytes = bytesOfKey(path); !bytes.empty()) {
        originals.insert(std::move(bytes));
      }
    }
    if (originals.empty()) continue;
    for (const Path& path : untracked) {
      if (isBuilt(path) && originals.contains(bytesOfKey(path))) copies.insert(path);
    }
  }
  return copies;
}

void PathIndex::readGitConfigAt(const Path& folder) {
  if (const std::optional<workspace::GitLayout> layout = workspace::findGitLayout(folder)) {
    contents_.readGitConfig(layout->commonDir / "config");
  }
}

void PathIndex::collect(const Path& path, bool certain, Found& into) {
  const std::optional<tree::Stamp> stamp = tree::Stamp::of(path);
  if (!stamp || stamp->kind() == Kind::link) return;
  const std::optional<Path> workTree = workTreeOf(path);
  const bool isFolder = stamp->kind() == Kind::folder;
  if (isFolder && isVirtualEnvironment(path)) return;
  if (!workTree || !tracked_->holds(*workTree, path, *stamp)) {
    const SecretFiles::Content& content = contents_.read(path, *stamp);
    if (certain || !content.harmless) {
      into[path] = {path, isFolder, stamp->inode, certain ? "" : content.standIn};
    }
  } else if (isFolder) {
    // Git tracks some of it, so its entries are hidden one by one.
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator(path, error)) {
      collect(entry.path(), true, into);
    }
    if (error) into[path] = {path, true, stamp->inode};
  } else if (path.filename() == ".npmrc") {
    // Logging in adds a token to the committed file.
    contents_.read(path, *stamp);
  }
}

/// A command could move a hidden file's folder among the dependencies, to read it the next time.
void PathIndex::collectStrays(Found& into) {
  std::unordered_set<uint64_t> present;
  for (const auto& [name, sensitive] : into) present.insert(sensitive.inode);
  std::multimap<std::string, uint64_t> lost;
  for (const auto& [path, inode] : tracked_->hidden()) {
    if (present.contains(inode)) continue;
    if (inodeOf(path) != inode) {
      if (!indexes_.contains(path.parent_path())) lost.emplace(path.filename(), inode);
    } else if (isIndexed(path) && std::ranges::any_of(path, holdsDependencies, &Path::native)) {
      collect(path, true, into);
    }
  }
  if (lost.empty()) return;
  for (const auto& [root, index] : indexes_) {
    for (const auto& [path, kind] : index->found()) {
      if (kind != Kind::folder || !holdsDependencies(tree::baseName(path))) continue;
      const Path folder = root / path;
      const auto isLost = [&](const std::string& name, Kind /*kind*/) {
        const auto [first, last] = lost.equal_range(std::string(tree::baseName(name)));
        return std::any_of(first, last,
                           [&](const auto& one) { return inodeOf(folder / name) == one.second; });
      };
      tree::NameIndex strays(folder, std::make_shared<tree::Watcher>(), isLost, 0);
      strays.refresh();
      for (const auto& stray : strays.found()) collect(folder / stray.first, true, into);
      for (const std::string& name : strays.unreadable()) {
        collect(tree::absolutePath(folder, name), true, into);
      }
    }
  }
}

void PathIndex::publishCleared(const std::vector<Path>& suspects, const Found& hidden) const {
  std::set<std::string, std::less<>> cleared;
  std::vector<std::string> refused;
  for (const Path& path : suspects) {
    for (const Path& root : roots_.paths()) {
      if (!isWithin(path, root)) continue;
      std::string relative = path.lexically_relative(root);
      if (hidden.contains(path.native())) {
        refused.push_back(std::move(relative));
      } else {
        cleared.insert(std::move(relative));
      }
    }
  }
  // Two roots may each have a file of one name.
  for (const std::string& relative : refused) cleared.erase(relative);
  sensitive_.setCleared(std::move(cleared));
}

std::optional<Path> PathIndex::workTreeOf(const Path& path) const {
  for (Path folder = path.parent_path();; folder = folder.parent_path()) {
    if (inodeOf(folder / ".git")) return folder;
    if (!folder.has_relative_path()) return std::nullopt;
  }
}

std::vector<Path> PathIndex::nestedGitPaths() const {
  std::vector<Path> paths;
  for (const auto& [root, index] : indexes_) {
    std::optional<workspace::IgnoreRules> rules;
    for (const auto& [path, kind] : index->found()) {
      const std::string_view folder = tree::parentPath(path);
      if (folder.empty() || kind == Kind::link || !isDotGit(tree::baseName(path))) continue;
      if (!rules) rules = workspace::IgnoreRules::forRoot(root);
      if (!rules->ignoresPath(folder, true)) paths.push_back(root / path);
    }
  }
  return paths;
}

std::vector<Path> PathIndex::gitDirectories() const {
  std::vector<Path> paths;
  for (const auto& [root, index] : indexes_) {
    if (!roots_.locate(root)) continue;
    for (const auto& [path, kind] : index->found()) {
      const std::string_view name = tree::baseName(path);
      if (!isDotGit(name) && name != "HEAD") continue;
      const Path folder = tree::absolutePath(root, tree::parentPath(path));
      // Git also takes any folder with these three for a bare repository.
      if (isDotGit(name)) {
        paths.push_back(root / path);
      } else if (inodeOf(folder / "objects") && inodeOf(folder / "refs")) {
        paths.push_back(folder);
      }
    }
  }
  return paths;
}

PathIndex::GuardedPaths PathIndex::guarded() const {
  const workspace::ProtectedPaths protectedPaths = workspace::ProtectedPaths::find(roots_);
  GuardedPaths guarded;
  for (const std::vector<Path>& paths :
       {protectedPaths.git, protectedPaths.settings, gitDirectories()}) {
    for (const Path& path : paths) guarded[path] = inodeOf(path);
  }
  return guarded;
}

std::vector<Path> PathIndex::guardedSince(const GuardedPaths& before) const {
  GuardedPaths candidates = before;
  for (const Path& path : gitDirectories()) candidates.try_emplace(path);
  std::vector<Path> paths;
  for (const auto& [path, inode] : candidates) {
    const std::optional<uint64_t> now = inodeOf(path);
    if (now && now != inode && (paths.empty() || !isWithin(path, paths.back()))) {
      paths.push_back(path);
    }
  }
  return paths;
}

}  // namespace lockstep::index
