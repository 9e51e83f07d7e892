#include "sandbox/private_folder.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <memory>
#include <vector>

#include "base/digest.hpp"
#include "base/failure.hpp"

namespace lockstep::sandbox {
namespace {

Fd openChildFolder(int parent, const char* name) {
  Fd folder(::openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!folder && errno == EACCES && ::fchmodat(parent, name, S_IRWXU, AT_SYMLINK_NOFOLLOW) == 0) {
    folder.reset(::openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  }
  return folder;
}

void makeWritable(const Fd& folder) {
  struct stat status{};
  if (::fstat(folder.get(), &status) == 0 && (status.st_mode & S_IRWXU) != S_IRWXU) {
    ::fchmod(folder.get(), status.st_mode | S_IRWXU);
  }
}

std::vector<std::string> namesIn(const Fd& folder) {
  std::vector<std::string> names;
  const auto close = [](DIR* open) { ::closedir(open); };
  const std::unique_ptr<DIR, decltype(close)> listing(
      ::fdopendir(::fcntl(folder.get(), F_DUPFD_CLOEXEC, 0)), close);
  while (const dirent* entry = listing ? ::readdir(listing.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  return names;
}

void removeEntry(int parent, const char* name, int depthLeft = 256) {
  if (::unlinkat(parent, name, 0) == 0 || errno == ENOENT || depthLeft == 0) return;
  if (const Fd folder = openChildFolder(parent, name)) {
    makeWritable(folder);
    for (const std::string& child : namesIn(folder)) {
      removeEntry(folder.get(), child.c_str(), depthLeft - 1);
    }
  }
  ::unlinkat(parent, name, AT_REMOVEDIR);
}

}  // namespace

Fd makeFolderBeneath(const Path& base, const Path& relative) {
  Fd folder = openChildFolder(AT_FDCWD, base.c_str());
  for (const Path& name : relative) {
    if (!folder) break;
    Fd next = openChildFolder(folder.get(), name.c_str());
    if (!next) {
      makeWritable(folder);
      ::unlinkat(folder.get(), name.c_str(), 0);
      ::mkdirat(folder.get(), name.c_str(), S_IRWXU);
      next = openChildFolder(folder.get(), name.c_str());
    }
    folder = std::move(next);
  }
  if (!folder) {
    const int error = errno;
    throwSystemError("Cannot make the folder " + (base / relative).string(), error);
  }
  makeWritable(folder);
  return folder;
}

void writeBeneath(const Path& base, const Path& relative, std::string_view bytes) {
  const Fd folder = makeFolderBeneath(base, relative.parent_path());
  const std::string name = relative.filename();
  const std::string staged = name + "." + randomHex(6);
  const Fd file(::openat(folder.get(), staged.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                         S_IRUSR | S_IWUSR));
  if (!file) throwSystemError("Cannot write in the sandbox's home");
  writeAll(file.get(), bytes, name);
  if (::renameat(folder.get(), staged.c_str(), folder.get(), name.c_str()) == 0) return;
  removeEntry(folder.get(), name.c_str());
  if (::renameat(folder.get(), staged.c_str(), folder.get(), name.c_str()) != 0) {
    throwSystemError("Cannot replace a file in the sandbox's home");
  }
}

void touchBeneath(const Path& base, const Path& relative) {
  const Fd folder = makeFolderBeneath(base, relative.parent_path());
  struct stat status{};
  if (::fstatat(folder.get(), relative.filename().c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 ||
      !S_ISREG(status.st_mode)) {
    writeBeneath(base, relative, "");
  }
}

void linkBeneath(const Path& base, const Path& relative, const Path& target) {
  const Fd folder = makeFolderBeneath(base, relative.parent_path());
  if (::symlinkat(target.c_str(), folder.get(), relative.filename().c_str()) != 0 &&
      errno != EEXIST && errno != EACCES) {
    throwSystemError("Cannot make a link in the sandbox's home");
  }
}

void removeTree(const Path& path) { removeEntry(AT_FDCWD, path.c_str()); }

}  // namespace lockstep::sandbox
