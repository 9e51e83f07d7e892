#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"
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

Fd rootOf(const Caller& caller) {
  const std::string name = "/proc/" + std::to_string(caller.thread) + "/root";
  return Fd(::open(name.c_str(), O_PATH | O_CLOEXEC));
}

/// These put a new file in the old one's place at once. Any other program means to move it.
bool editsInPlace(const Caller& caller) {
  const std::string line =
      readFileIfPresent("/proc/" + std::to_string(caller.thread) + "/cmdline").value_or("");
  const std::vector<std::string_view> words = split(line, '\0');
  const Path program = words.empty() ? Path() : Path(words.front()).filename();
  const auto isInPlaceSwitch = [](std::string_view word) {
    const size_t other = word.find_first_not_of("0123456789alnpw", 1);
    return word.starts_with('-') && other != std::string_view::npos && word[other] == 'i';
  };
  return program == "sed" || (program == "perl" && std::ranges::any_of(words, isInPlaceSwitch));
}

}  // namespace

std::optional<int> OverlayRenames::moveContent(const FileNotice& notice, const Path& standIn) {
  // Everything goes through the command's own mounts, so this does nothing that it could not.
  const Fd root = rootOf(notice.caller);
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

std::optional<int> OverlayRenames::copyToBackup(const FileNotice& notice, const Path& standIn) {
  if (!editsInPlace(notice.caller)) return std::nullopt;
  const Fd root = rootOf(notice.caller);
  const Fd file = openAsCommand(root, notice.source, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  struct stat original{};
  if (!isWritableMountOf(file, standIn) || ::fstat(file.get(), &original) != 0) return std::nullopt;
  const FileNotice writing{
      .kind = FileNotice::Kind::write, .path = notice.path, .caller = notice.caller};
  if (const int error = passOn(writing)) return error;
  const Path path = notice.path;
  const Fd folder = openAsCommand(root, path.parent_path(), O_PATH | O_DIRECTORY);
  const Fd backup(::openat(folder.get(), path.filename().c_str(),
                           O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
                           original.st_mode & 0777));
  // A rename would have left the other names of an older backup as they were.
  struct stat older{};
  if (!isMovableFile(backup) || ::fstat(backup.get(), &older) != 0 || older.st_nlink != 1) {
    return std::nullopt;
  }
  const std::string bytes = readAll(file.get(), notice.source);
  writeAll(backup.get(), bytes, notice.path);
  return ::ftruncate(backup.get(), static_cast<off_t>(bytes.size())) == 0 ? carriedOut : errno;
}

}  // namespace lockstep::sandbox
