#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "workspace/checkpoints/capture.hpp"
#include "workspace/checkpoints/file_table.hpp"
#include "workspace/paths/sensitive.hpp"
#include "workspace/scan/ignore.hpp"
#include "workspace/tree/stale_paths.hpp"

namespace lockstep::checkpoints {

/// Locks, auto-saves, backups and swap files, which appear when the user types or saves.
bool isEditorsOwnFile(std::string_view name);

/// What happened between two looks at a root.
struct Sweep {
  /// In the order of their paths.
  std::vector<Change> changes;
  /// Files that did not change, but began or ceased to be tracked.
  std::vector<Change> adjustments;
  std::vector<std::string> createdFolders;
  bool headMoved = false;
};

/// Every file below a root that is committed or is not ignored, with its bytes secured, so that any
/// later change has a `before`. For one thread at a time.
class Baseline {
 public:
  struct Options {
    workspace::SensitivePaths sensitive;
    /// Real paths of folders to stay out of.
    std::vector<Path> excluded;
    size_t watchLimit = tree::Notifier::fairShare();
  };

  /// One tracked folder.
  struct Node {
    FileTable files;
    std::map<std::string, std::unique_ptr<Node>, std::less<>> folders;
    std::shared_ptr<Checkout> checkout;
    /// The folder as the checkout's HEAD has it.
    std::optional<git::ObjectId> tree;
    workspace::IgnoreRules rules;
    std::vector<std::optional<tree::Stamp>> ignoreFiles;
    /// Only its committed files are tracked.
    bool ignored = false;
    bool sensitive = false;
    bool listed = false;

    /// Whether an entry is left out, unless it is committed.
    bool leavesOut(std::string_view name, bool isFolder) const;
  };

  Baseline(Path root, std::shared_ptr<tree::Watcher> watcher, Capturer capturer, Options options);

  /// Catches up with the disk. The first sweep finds no changes, and only it can be stopped. If one
  /// throws, the next reports what both found.
  Sweep sweep(const std::stop_token& stop = {});

  const Path& root() const { return root_; }
  const std::vector<Path>& excluded() const { return options_.excluded; }
  std::optional<TrackedFile> find(std::string_view path) const;
  Node* findNode(std::string_view path) const;
  /// Whether a file at this path is tracked, or would be if it existed.
  bool covers(std::string_view path) const;
  void forEachFolder(const std::function<void(const std::string& path, const Node&)>& visit) const;
  /// A committed folder, from whichever of the root's repositories has it.
  std::optional<git::Tree> committedFolder(const git::ObjectId& id) const;
  /// Whichever of them can rebuild a file of this size from the blob, or null.
  std::shared_ptr<git::Repository> repositoryWith(const git::ObjectId& blob, uint64_t size) const;

 private:
  class Scan;

  void openRootCheckout();
  std::vector<std::optional<tree::Stamp>> outerIgnoreStamps() const;

  Path root_;
  Capturer capturer_;
  Options options_;
  tree::StalePaths stalePaths_;
  std::unique_ptr<Node> top_;
  /// By folder: the root's, and those of its submodules.
  std::map<std::string, std::shared_ptr<Checkout>> checkouts_;
  std::vector<Path> outerIgnoreFiles_;
  std::vector<std::optional<tree::Stamp>> outerIgnoreStamps_;
  /// Files with several names. A write through another name sends no notice for these.
  std::set<std::string> hardLinked_;
  /// When the last whole sweep began. Nothing before the first.
  std::optional<int64_t> sweptAt_;
  Sweep found_;
};

}  // namespace lockstep::checkpoints
