#include "server/index/path_index.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "base/text.hpp"
#include "workspace/paths/protected.hpp"
#include "workspace/scan/ignore.hpp"

namespace lockstep::index {
namespace {

using tree::Kind;

bool isDotGit(std::string_view name) {
  return name.size() == 4 && name.front() == '.' && asciiLower(name) == ".git";
}

std::optional<uint64_t> inodeOf(const Path& path) {
  const std::optional<tree::Stamp> stamp = tree::Stamp::of(path);
  return stamp ? std::optional(stamp->inode) : std::nullopt;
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

bool PathIndex::isWanted(const Path& root, const std::string& path, Kind kind) const {
  const std::string_view name = tree::baseName(path);
  if (isDotGit(name) || (name == "HEAD" && kind == Kind::file)) return true;
  return sensitive_.matches(path) && (kind != Kind::folder || !isVirtualEnvironment(root / path));
}

void PathIndex::refresh(const workspace::Roots& roots, const std::stop_token& stop) {
  roots_ = roots;
  const std::vector<Path> outermost = outermostRoots(roots);
  std::erase_if(indexes_, [&](const auto& index) {
    return std::find(outermost.begin(), outermost.end(), index.first) == outermost.end();
  });
  for (const Path& root : outermost) {
    std::unique_ptr<tree::NameIndex>& index = indexes_[root];
    if (!index) {
      index = std::make_unique<tree::NameIndex>(
          root, std::make_shared<tree::Watcher>(),
          [this, root](const std::string& path, Kind kind) { return isWanted(root, path, kind); });
    }
    index->refresh(stop);
  }
}

std::vector<SensitivePath> PathIndex::sensitivePaths() {
  std::map<Path, SensitivePath> found;
  for (const auto& [root, index] : indexes_) {
    for (const auto& [path, kind] : index->found()) {
      if (!sensitive_.matches(path)) continue;
      const Path real = kind == Kind::link ? workspace::realPath(root / path) : root / path;
      const std::optional<workspace::RootedPath> inside = roots_.locate(real);
      if (inside && !inside->relative.empty()) collect(real, found);
    }
    for (const std::string& path : index->unreadable()) {
      const Path folder = root / path;
      if (const auto inode = inodeOf(folder); inode && !path.empty() && canBeEntered(folder)) {
        found[folder] = {folder, true, *inode};
      }
    }
  }

  std::vector<SensitivePath> paths;
  for (auto& [path, sensitive] : found) {
    if (paths.empty() || !isWithin(path, paths.back().path)) paths.push_back(std::move(sensitive));
  }
  if (tracked_) tracked_->remember(paths);
  return paths;
}

void PathIndex::collect(const Path& path, std::map<Path, SensitivePath>& into) {
  const std::optional<tree::Stamp> stamp = tree::Stamp::of(path);
  if (!stamp || stamp->kind() == Kind::link) return;
  if (!tracked_) tracked_.emplace(paths_.workspaceState(roots_.paths().front()) / "masked");
  const std::optional<Path> workTree = workTreeOf(path);
  const bool isFolder = stamp->kind() == Kind::folder;
  if (isFolder && isVirtualEnvironment(path)) return;
  if (!workTree || !tracked_->holds(*workTree, path, *stamp)) {
    into[path] = {path, isFolder, stamp->inode};
  } else if (isFolder) {
    // Git tracks some of it, so its entries are hidden one by one.
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator(path, error)) {
      collect(entry.path(), into);
    }
    if (error) into[path] = {path, true, stamp->inode};
  }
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
    for (const auto& [path, kind] : index->found()) {
      const Path folder = tree::absolutePath(root, tree::parentPath(path));
      const std::string_view name = tree::baseName(path);
      // Git also takes any folder with these three for a bare repository.
      if (isDotGit(name)) {
        paths.push_back(root / path);
      } else if (name == "HEAD" && inodeOf(folder / "objects") && inodeOf(folder / "refs")) {
        paths.push_back(folder);
      }
    }
  }
  return paths;
}

PathIndex::Guarded PathIndex::guarded() const {
  const workspace::ProtectedPaths protectedPaths = workspace::ProtectedPaths::find(roots_);
  Guarded guarded;
  for (const std::vector<Path>& paths :
       {protectedPaths.git, protectedPaths.settings, gitDirectories()}) {
    for (const Path& path : paths) guarded[path] = inodeOf(path);
  }
  return guarded;
}

std::vector<Path> PathIndex::guardedSince(const Guarded& before) const {
  Guarded candidates = before;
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
