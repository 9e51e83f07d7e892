#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/edits/locator.hpp"
#include "server/review/observed.hpp"
#include "server/review/sealed_store.hpp"
#include "server/review/touched.hpp"

namespace lockstep::review {

/// Decides which of the paths that one command touches undo must cover, and keeps their content
/// within the command's share of the store. Paths are absolute. Every call blocks.
class Keeper {
 public:
  /// These outlive every keeper.
  struct Shared {
    const Observed& observed;
    checkpoints::Store& store;
    SealedStore& sealed;
  };

  enum class Scope {
    /// Not in a root, or Lockstep's own.
    outside,
    /// A build or a package manager can make it again, or it is the root's own git data.
    exempt,
    ignored,
    tracked,
  };

  /// A look at a file that keeps nothing yet.
  struct Look {
    std::optional<tree::Folder> folder;
    std::string name;
    std::optional<tree::Stamp> stamp;

    bool is(tree::Kind kind) const { return stamp && stamp->kind() == kind; }
    /// Nothing if the system cannot tell.
    std::optional<bool> isOpenForWriting() const;
  };

  /// With `trustGit`, content that git has committed is not copied.
  Keeper(const Shared& shared, edits::Locator locator, bool trustGit)
      : shared_(shared), locator_(std::move(locator)), trustGit_(trustGit) {}

  /// The id of a file that is not kept. A move leaves it as it is, and a write does not.
  static std::string identityOf(const tree::Stamp& stamp);

  Scope scopeOf(const std::string& path, bool isFolder);
  /// Whether it is an exempt folder such as `build`, and does not itself lie in one.
  bool isOutputFolder(const std::string& path);
  bool isSensitive(const std::string& path) const;
  Look lookAt(const std::string& path) const;
  /// `isOld` tells what the command is about to destroy from what it has made.
  KeptState keep(const std::string& path, const Look& look, const TouchedFile& file, bool isOld);
  /// For when what was kept has been logged.
  void renewShare() { oldBytes_ = newBytes_ = 0; }
  /// Whether much of the share for new content is left.
  bool hasRoomToSpare() const;
  const workspace::Roots& roots() const { return locator_.roots(); }

  /// The file is about to be moved or removed. On a disk that ignores case, another spelling of its
  /// name is then not taken for it.
  void noteLeaving(const std::string& path) { leaving_.insert(path); }

 private:
  struct Place {
    const Path* root;
    std::string_view relative;
  };

  std::optional<Place> placeOf(std::string_view path) const;
  /// The innermost dependency or build folder that holds the place, or is it.
  std::optional<std::string_view> generatedFolderOf(const Place& place, bool isFolder);
  bool isProjectTop(const Path& root, std::string_view folder);
  bool takeShare(uint64_t size, bool ignored, bool isOld);

  Shared shared_;
  edits::Locator locator_;
  bool trustGit_;
  std::optional<std::vector<Path>> privateFolders_;
  std::map<Path, bool> projectTops_;
  std::set<std::string> leaving_;
  uint64_t oldBytes_ = 0;
  uint64_t newBytes_ = 0;
};

}  // namespace lockstep::review
