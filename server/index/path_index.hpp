#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <vector>

#include "server/config/paths.hpp"
#include "server/index/secret_files.hpp"
#include "server/index/sensitive_path.hpp"
#include "server/index/tracked_secrets.hpp"
#include "workspace/paths/roots.hpp"
#include "workspace/paths/sensitive.hpp"
#include "workspace/tree/name_index.hpp"

namespace lockstep::index {

/// The roots that lie in no other.
std::vector<Path> outermostRoots(const workspace::Roots& roots);

/// The working trees that reach above a root, as a monorepo's does above one of its packages. One
/// that holds the home folder is left out: it holds what the sandbox is there to hide. So is
/// another user's.
std::vector<Path> enclosingWorkTrees(const workspace::Roots& roots, const Path& home);

/// Keeps an eye on the paths that matter to the sandbox, ignored or not. Everything here blocks,
/// and is for one thread at a time.
class PathIndex {
 public:
  /// Each protected path and git directory, with its inode if it exists.
  using GuardedPaths = std::map<Path, std::optional<uint64_t>>;

  PathIndex(const config::Paths& paths, workspace::SensitivePaths sensitive,
            tree::Watchers& watchers)
      : paths_(paths), sensitive_(std::move(sensitive)), watchers_(watchers) {}

  void setSensitive(workspace::SensitivePaths sensitive) {
    sensitive_ = std::move(sensitive);
    indexes_.clear();
  }
  void refresh(const workspace::Roots& roots, const std::stop_token& stop);

  std::vector<SensitivePath> sensitivePaths();
  SecretFiles& contents() { return contents_; }
  std::vector<Path> nestedGitPaths() const;
  GuardedPaths guarded() const;
  /// Those that have been created or replaced.
  std::vector<Path> guardedSince(const GuardedPaths& before) const;

 private:
  bool isWanted(const Path& root, const std::string& path, tree::Kind kind) const;
  std::vector<Path> gitDirectories() const;
  std::optional<Path> workTreeOf(const Path& path) const;
  /// By the path's text, which compares faster than a path.
  using Found = std::map<std::string, SensitivePath>;

  bool isIndexed(const Path& path) const;
  void readGitConfigAt(const Path& folder);
  void collect(const Path& path, bool certain, Found& into);
  /// The files with a suspect name that have the name and the bytes of one that git tracks, such as
  /// a test's key that a build has copied to its output.
  std::set<Path> copiesOfTracked();
  void collectStrays(Found& into);
  void publishCleared(const std::vector<Path>& suspects, const Found& hidden) const;

  const config::Paths& paths_;
  workspace::SensitivePaths sensitive_;
  tree::Watchers& watchers_;
  workspace::Roots roots_;
  std::map<Path, std::unique_ptr<tree::NameIndex>> indexes_;
  std::optional<TrackedSecrets> tracked_;
  SecretFiles contents_;
};

}  // namespace lockstep::index
