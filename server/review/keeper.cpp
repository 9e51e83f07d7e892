#include "server/review/keeper.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "workspace/disk/lease.hpp"
#include "workspace/paths/generated.hpp"
#include "workspace/paths/spelling.hpp"

namespace lockstep::review {
namespace {

/// By spelling alone, and far quicker than with `Path`. This runs for every notice.
std::optional<std::string_view> partBelow(std::string_view folder, std::string_view path) {
  if (folder == "/") folder = "";
  if (!path.starts_with(folder) || path.size() <= folder.size() || path[folder.size()] != '/') {
    return std::nullopt;
  }
  return path.substr(folder.size() + 1);
}

}  // namespace

std::string Keeper::identityOf(const tree::Stamp& stamp) {
  if (stamp.kind() == tree::Kind::folder) return fmt::format("inode:{}", stamp.inode);
  return fmt::format("inode:{}:{}:{}", stamp.inode, stamp.size, stamp.modified);
}

std::optional<bool> Keeper::Look::isOpenForWriting() const {
  if (!folder || !is(tree::Kind::file)) return false;
  try {
    workspace::Lease lease(folder->openFile(name, O_RDONLY, name));
    if (!lease.file()) return std::nullopt;
    if (!lease.take(workspace::LeaseKind::againstWriters)) return true;
    return lease.held() ? std::optional(false) : std::nullopt;
  } catch (const Failure&) {
    return std::nullopt;
  }
}

std::optional<Keeper::Place> Keeper::placeOf(std::string_view path) const {
  std::optional<Place> outermost;
  for (const Path& root : roots().paths()) {
    const std::optional<std::string_view> relative = partBelow(root.native(), path);
    if (relative && (!outermost || relative->size() > outermost->relative.size())) {
      outermost = Place{&root, *relative};
    }
  }
  return outermost;
}

/// The first answer stands, since the command may go on to delete the project's files.
bool Keeper::isProjectTop(const Path& root, std::string_view folder) {
  if (folder.empty()) return true;
  const auto [known, isNew] = projectTops_.try_emplace(root / folder, false);
  if (!isNew) return known->second;
  const std::optional<tree::Folder> opened = tree::Folder::open(root, folder);
  known->second = shared_.observed.hadFile(root, folder, workspace::isProjectFileName) ||
                  (opened && std::ranges::any_of(opened->list(), workspace::isProjectFileName,
                                                 &tree::Folder::Item::name));
  return known->second;
}

std::optional<std::string_view> Keeper::generatedFolderOf(const Place& place, bool isFolder) {
  const std::string_view path = place.relative;
  // A branch may be called "build".
  if (workspace::gitFolderOf(path)) return std::nullopt;
  const std::string_view nearest = isFolder ? path : tree::parentPath(path);
  for (std::string_view folder = nearest; !folder.empty(); folder = tree::parentPath(folder)) {
    if (workspace::isToolFolderName(tree::baseName(folder))) return folder;
  }
  for (std::string_view folder = nearest; !folder.empty(); folder = tree::parentPath(folder)) {
    if (!isFolder && folder == nearest && workspace::isDocument(path)) continue;
    if (workspace::isOutputFolderName(tree::baseName(folder)) &&
        isProjectTop(*place.root, tree::parentPath(folder))) {
      return folder;
    }
  }
  return std::nullopt;
}

bool Keeper::isOutputFolder(const std::string& path) {
  return workspace::isOutputFolderName(tree::baseName(path)) &&
         scopeOf(path, true) == Scope::exempt &&
         scopeOf(std::string(tree::parentPath(path)), true) != Scope::exempt;
}

Keeper::Scope Keeper::scopeOf(const std::string& path, bool isFolder) {
  const std::optional<Place> place = placeOf(path);
  if (!place) return Scope::outside;
  if (!privateFolders_) privateFolders_ = locator_.privateFolders();
  for (const Path& folder : *privateFolders_) {
    if (path == folder.native() || partBelow(folder.native(), path)) return Scope::outside;
  }
  const std::string_view relative = place->relative;
  if (workspace::gitFolderOf(relative) == ".git") return Scope::exempt;
  const auto tracks = [&](std::string_view name, bool folder) {
    return shared_.observed.covers(*place->root, folder ? tree::childPath(name, "-") : name);
  };
  if (tracks(relative, isFolder)) return Scope::tracked;
  if (!isFolder && workspace::isCompilerOutput(relative)) return Scope::exempt;
  const std::optional<std::string_view> generated = generatedFolderOf(*place, isFolder);
  return generated && !tracks(*generated, true) ? Scope::exempt : Scope::ignored;
}

bool Keeper::isSensitive(const std::string& path) const {
  for (const Path& root : roots().paths()) {
    const std::optional<std::string_view> relative = partBelow(root.native(), path);
    if (!relative) continue;
    if (locator_.sensitive().covers(*relative)) return true;
    // It may have been moved here from a sensitive name.
    const std::optional<checkpoints::TrackedFile> known = shared_.observed.find(root, *relative);
    if (known && known->version.loss == checkpoints::Loss::sensitive) return true;
  }
  return false;
}

Keeper::Look Keeper::lookAt(const std::string& path) const {
  Look look{.name = std::string(tree::baseName(path))};
  const std::optional<Place> place = placeOf(path);
  look.folder = place ? tree::Folder::open(*place->root, tree::parentPath(place->relative))
                      : tree::Folder::open(Path(path).parent_path(), "");
  if (look.folder) look.stamp = look.folder->stamp(look.name);
  if (look.stamp && leaving_.contains(path) && workspace::listedName(path) != look.name) {
    look.stamp.reset();
  }
  return look;
}

bool Keeper::hasRoomToSpare() const { return newBytes_ < shared_.observed.rules().storeBytes / 16; }

/// What one command changes must fit in a store that has just been pruned. Large and ignored files
/// get half of the share, so that they cannot crowd out source code.
bool Keeper::takeShare(uint64_t size, bool ignored, bool isOld) {
  constexpr uint64_t large = uint64_t{1} << 20;
  uint64_t share = shared_.observed.rules().storeBytes / (isOld ? 2 : 4);
  if (ignored || size > large) share /= 2;
  uint64_t& used = isOld ? oldBytes_ : newBytes_;
  if (used + size > share) return false;
  used += size;
  return true;
}

KeptState Keeper::keep(const std::string& path, const Look& look, const TouchedFile& file,
                       bool isOld) {
  using checkpoints::Loss;
  using tree::Kind;
  const bool isFolder = file.wholeFolder && look.is(Kind::folder);
  const bool exists = isFolder || look.is(Kind::file) || look.is(Kind::link);
  if (!exists || !look.folder || !look.stamp) return {};
  const tree::Stamp& stamp = *look.stamp;
  const uint32_t mode = look.is(Kind::link) ? checkpoints::linkMode : stamp.mode;
  const auto lost = [&](Loss loss) {
    return KeptState{{.exists = true, .mode = mode, .id = identityOf(stamp)}, loss};
  };
  if (isFolder) return lost(Loss::untracked);
  const uint64_t limit =
      std::min<uint64_t>(shared_.observed.rules().fileBytes,
                         file.sensitive ? SealedStore::largestFile : workspace::maxFileBytes);
  if (stamp.size > limit) return lost(Loss::tooLarge);

  const std::optional<Place> place = placeOf(path);
  const auto known = place && trustGit_ && !file.sensitive
                         ? shared_.observed.find(*place->root, place->relative)
                         : std::nullopt;
  const bool mayBeInGit = known && known->version.repository && known->version.size == stamp.size;
  if (!mayBeInGit && !takeShare(stamp.size, file.ignored, isOld)) return lost(Loss::storeFull);
  std::optional<std::string> bytes;
  try {
    bytes = look.folder->read(look.name, stamp, limit);
  } catch (const Failure& failure) {
    return lost(failure.fault() == Fault::tooLarge ? Loss::tooLarge : Loss::unreadable);
  }
  if (!bytes) return {};

  KeptState state{{.exists = true, .mode = mode}};
  state.writtenAt = stamp.changed;
  try {
    if (file.sensitive) {
      state.side.id = shared_.sealed.seal(*bytes);
    } else if (known && mayBeInGit && git::ObjectId::ofBlob(*bytes) == known->version.id) {
      state.side.digest = shared_.store.keep(known->version, *bytes);
    } else {
      state.side.digest = shared_.store.put(*bytes);
    }
  } catch (const Failure&) {
    return lost(Loss::storeFull);
  }
  return state;
}

}  // namespace lockstep::review
