#include "workspace/disk/entries.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/text.hpp"
#include "workspace/disk/platform.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::workspace {
namespace {

std::string entryNameOf(const RootedPath& path) {
  return std::string(tree::baseName(path.relative));
}

std::optional<tree::Folder> folderMadeFor(const RootedPath& path) {
  std::optional<tree::Folder> folder = tree::Folder::open(path.root, "");
  for (const std::string_view part : split(tree::parentPath(path.relative), '/')) {
    if (!folder || part.empty()) break;
    const std::string name(part);
    ::mkdirat(folder->fd(), name.c_str(), 0777);
    folder = folder->child(name);
  }
  return folder;
}

}  // namespace

bool makeFoldersFor(const RootedPath& path) { return folderMadeFor(path).has_value(); }

bool moveEntry(const RootedPath& from, const RootedPath& to) {
  const std::optional<tree::Folder> source = tree::Folder::holding(from.root, from.relative);
  const std::optional<tree::Folder> target = folderMadeFor(to);
  return source && target &&
         renameExclusively(source->fd(), entryNameOf(from), target->fd(), entryNameOf(to)) == 0;
}

bool makeOwnerOnlyFolder(const RootedPath& path) {
  const std::optional<tree::Folder> parent = folderMadeFor(path);
  return parent && ::mkdirat(parent->fd(), entryNameOf(path).c_str(), S_IRWXU) == 0;
}

void setFolderMode(const RootedPath& path, uint32_t mode) {
  const std::optional<tree::Folder> parent = tree::Folder::holding(path.root, path.relative);
  if (!parent) return;
  const Fd folder(::openat(parent->fd(), entryNameOf(path).c_str(),
                           O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (folder) ::fchmod(folder.get(), static_cast<mode_t>(mode));
}

}  // namespace lockstep::workspace
