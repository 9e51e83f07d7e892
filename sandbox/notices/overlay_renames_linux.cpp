#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "sandbox/notices/overlay_renames.hpp"

namespace lockstep::sandbox {
namespace {

Fd openAsCommand(const Fd& root, const Path& path, uint64_t flags) {
  const open_how how{.flags = flags | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};
  return Fd(static_cast<int>(::syscall(SYS_openat2, root.get(), path.c_str(), &how, sizeof how)));
}

bool isWritableMountOf(const Fd& file, const Path& standIn) {
  struct stat found{};
  struct stat wanted{};
  struct statvfs mount{};
  return ::fstat(file.get(), &found) == 0 && ::lstat(standIn.c_str(), &wanted) == 0 &&
         found.st_dev == wanted.st_dev && found.st_ino == wanted.st_ino &&
         ::fstatvfs(file.get(), &mount) == 0 && (mount.f_flag & ST_RDONLY) == 0;
}

/// From outside the sandbox even a mount point can be unlinked, which would remove a hidden file.
bool isMovableFile(const Fd& file) {
  constexpr uint64_t largest = uint64_t{64} << 20;
  struct statx found{};
  return ::statx(file.get(), "", AT_EMPTY_PATH, STATX_BASIC_STATS, &found) == 0 &&
         S_ISREG(found.stx_mode) && found.stx_uid == ::geteuid() && found.stx_size <= largest &&
         (found.stx_attributes_mask & ~found.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

}  // namespace

std::optional<int> OverlayRenames::moveContent(const FileNotice& notice, const Path& standIn) {
  // Everything goes through the command's own mounts, so this does nothing that it could not.
  const std::string rootName = "/proc/" + std::to_string(notice.caller.thread) + "/root";
  const Fd root(::open(rootName.c_str(), O_PATH | O_CLOEXEC));
  const Path source = notice.source;
  const Fd folder = openAsCommand(root, source.parent_path(), O_PATH | O_DIRECTORY);
  const Fd file(::openat(folder.get(), source.filename().c_str(),
                         O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (!isWritableMountOf(openAsCommand(root, notice.path, O_PATH), standIn) ||
      !isMovableFile(file)) {
    return std::nullopt;
  }
  const Fd target(::open(standIn.c_str(), O_WRONLY | O_CLOEXEC));
  if (!target) return errno;
  const std::string bytes = readAll(file.get(), notice.source);
  const FileNotice removal{
      .kind = FileNotice::Kind::remove, .path = notice.source, .caller = notice.caller};
  if (const int error = passOn(removal)) return error;
  if (::unlinkat(folder.get(), source.filename().c_str(), 0) != 0) return errno;
  writeAll(target.get(), bytes, notice.path);
  return ::ftruncate(target.get(), static_cast<off_t>(bytes.size())) == 0 ? carriedOut : errno;
}

}  // namespace lockstep::sandbox
