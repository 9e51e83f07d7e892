#include "workspace/tree/folder.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <ctime>
#include <memory>
#include <thread>

#include "base/failure.hpp"
#include "base/text.hpp"

namespace lockstep::tree {
namespace {

constexpr int64_t second = 1'000'000'000;
constexpr int folderFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
/// Non-blocking, in case a FIFO has taken the file's place.
constexpr int fileFlags = O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;

int64_t nanoseconds(const timespec& time) { return time.tv_sec * second + time.tv_nsec; }

Stamp stampOf(const struct stat& info) {
#ifdef __APPLE__
  const timespec& modified = info.st_mtimespec;
  const timespec& changed = info.st_ctimespec;
#else
  const timespec& modified = info.st_mtim;
  const timespec& changed = info.st_ctim;
#endif
  return {.inode = info.st_ino,
          .size = static_cast<uint64_t>(info.st_size),
          .modified = nanoseconds(modified),
          .changed = nanoseconds(changed),
          .mode = info.st_mode,
          .links = static_cast<uint32_t>(info.st_nlink)};
}

/// For a call that failed: returns if the entry is gone or is now of another kind.
std::nullopt_t missingOrThrow(std::string_view name) {
  const int error = errno;
  if (error == ENOENT || error == ENOTDIR || error == ELOOP || error == EINVAL || error == ENXIO ||
      error == ESTALE) {
    return std::nullopt;
  }
  const std::string action = "Cannot read " + std::string(name);
  if (error == EACCES || error == EPERM) throw Failure(Fault::denied, action + ": no permission.");
  throwSystemError(action, error);
}

std::optional<Kind> kindOf(const dirent& entry) {
  switch (entry.d_type) {
    case DT_REG: return Kind::file;
    case DT_LNK: return Kind::link;
    case DT_DIR: return Kind::folder;
    case DT_UNKNOWN: return std::nullopt;
    default: return Kind::other;
  }
}

std::string readUpTo(int fd, uint64_t expected, uint64_t limit, const std::string& name) {
  std::string bytes(expected + 1, '\0');
  size_t filled = 0;
  while (true) {
    const ssize_t count = ::read(fd, bytes.data() + filled, bytes.size() - filled);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throwSystemError("Cannot read " + name);
    if (count == 0) break;
    filled += static_cast<size_t>(count);
    if (filled > limit) throw Failure(Fault::tooLarge, name + " is too large.");
    if (filled == bytes.size()) bytes.resize(filled * 2);
  }
  bytes.resize(filled);
  return bytes;
}

}  // namespace

void requireWalkable(std::string_view folder) {
  if (depthOf(folder) < deepestFolder) return;
  throw Failure(Fault::tooLarge,
                fmt::format("Folders are nested more than {} deep in {}. Commands cannot run until "
                            "you remove them.",
                            deepestFolder, firstLine(folder, 80)));
}

int64_t fileClockNow() {
  timespec now{};
#ifdef CLOCK_REALTIME_COARSE
  ::clock_gettime(CLOCK_REALTIME_COARSE, &now);
#else
  ::clock_gettime(CLOCK_REALTIME, &now);
#endif
  return nanoseconds(now);
}

std::optional<Stamp> Stamp::of(const Path& path) {
  struct stat info{};
  if (::lstat(path.c_str(), &info) != 0) return std::nullopt;
  return stampOf(info);
}

std::optional<Stamp> Stamp::of(const Fd& file) {
  struct stat info{};
  if (::fstat(file.get(), &info) != 0) return std::nullopt;
  return stampOf(info);
}

Kind Stamp::kind() const {
  if (S_ISREG(mode)) return Kind::file;
  if (S_ISLNK(mode)) return Kind::link;
  return S_ISDIR(mode) ? Kind::folder : Kind::other;
}

bool Stamp::isRacy(int64_t now) const {
  // A whole second suggests a file system that keeps no fractions; FAT counts in twos.
  const int64_t tick = changed % second == 0 ? 2 * second : second / 50;
  return changed + tick > now;
}

std::optional<Folder> Folder::open(const Path& root, std::string_view path, Purpose purpose) {
  Fd fd(::open(root.c_str(), folderFlags));
  if (!fd) {
    if (purpose == Purpose::walk) return missingOrThrow(root.native());
    const int error = errno;
    throwSystemError("Cannot open the workspace folder " + root.string(), error);
  }
  std::optional<Folder> folder = Folder(std::move(fd), purpose);
  if (path.empty()) return folder;
  for (const std::string_view name : split(path, '/')) {
    if (name == "..") {
      if (purpose == Purpose::walk) return std::nullopt;
      throw Failure(Fault::outsideWorkspace, "A path may not climb out of a root.");
    }
    folder = folder->child(std::string(name), path);
    if (!folder) break;
  }
  return folder;
}

std::optional<Folder> Folder::child(const std::string& name, std::string_view shown) const {
  Fd fd(::openat(fd_.get(), name.c_str(), folderFlags));
  if (fd) return Folder(std::move(fd), purpose_);
  if (purpose_ == Purpose::walk) return missingOrThrow(name);

  const int error = errno;
  if (error == ENOENT) return std::nullopt;
  if (error != ENOTDIR && error != ELOOP) {
    throwSystemError(fmt::format("Cannot open the folder {}", shown), error);
  }
  // Whatever is there now, a moment ago it was not a folder.
  const std::optional<Stamp> now = stamp(name, shown);
  if (now && now->kind() != Kind::link && now->kind() != Kind::folder) return std::nullopt;
  throw Failure(Fault::outsideWorkspace,
                fmt::format("A folder in {} was replaced by a symbolic link during the call, so it "
                            "was not entered.",
                            shown));
}

std::vector<Folder::Item> Folder::list() const {
  Fd copy = Fd::duplicate(fd_.get());
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(::fdopendir(copy.get()), ::closedir);
  if (!stream) throwSystemError("Cannot list a folder");
  copy.release();
  ::rewinddir(stream.get());

  std::vector<Item> items;
  while (true) {
    errno = 0;
    const dirent* entry = ::readdir(stream.get());
    if (entry == nullptr) break;
    std::string name = entry->d_name;
    if (name == "." || name == "..") continue;
    if (const std::optional<Kind> kind = kindOf(*entry)) {
      items.push_back({std::move(name), *kind});
    } else if (const std::optional<Stamp> found = stamp(name)) {
      items.push_back({std::move(name), found->kind()});
    }
  }
  if (errno != 0) missingOrThrow("a folder");
  std::sort(items.begin(), items.end(),
            [](const Item& a, const Item& b) { return a.name < b.name; });
  return items;
}

std::optional<Stamp> Folder::stamp(const std::string& name, std::string_view shown) const {
  struct stat info{};
  if (::fstatat(fd_.get(), name.c_str(), &info, AT_SYMLINK_NOFOLLOW) == 0) return stampOf(info);
  const int error = errno;
  if (purpose_ == Purpose::walk || error == ENOENT) return missingOrThrow(shown);
  throwSystemError(fmt::format("Cannot look at {}", shown), error);
}

Fd Folder::openFile(const std::string& name, int access, std::string_view shown) const {
  constexpr int maxAttempts = 200;
  for (int attempt = 1;; ++attempt) {
    Fd file(::openat(fd_.get(), name.c_str(), access | fileFlags));
    const int error = errno;
    if (file || error == ENOENT || error == ELOOP) return file;
    // EWOULDBLOCK: someone holds a lease on it, as a write of ours does for a moment.
    if (error != EWOULDBLOCK || attempt == maxAttempts) {
      throwSystemError(fmt::format("Cannot open {}", shown), error);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

std::optional<std::string> Folder::linkTarget(const std::string& name) const {
  std::string target(PATH_MAX, '\0');
  const ssize_t size = ::readlinkat(fd_.get(), name.c_str(), target.data(), target.size());
  if (size < 0) return missingOrThrow(name);
  target.resize(static_cast<size_t>(size));
  return target;
}

std::optional<int64_t> Folder::birthTime(const std::string& name) const {
#ifdef __APPLE__
  struct stat info{};
  if (::fstatat(fd_.get(), name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0) return std::nullopt;
  // Setting an earlier modification time moves the birth time back with it.
  if (nanoseconds(info.st_birthtimespec) == nanoseconds(info.st_mtimespec)) return std::nullopt;
  return nanoseconds(info.st_birthtimespec);
#elif defined(STATX_BTIME)
  struct statx info{};
  if (::statx(fd_.get(), name.c_str(), AT_SYMLINK_NOFOLLOW, STATX_BTIME, &info) != 0 ||
      (info.stx_mask & STATX_BTIME) == 0 || info.stx_btime.tv_sec == 0) {
    return std::nullopt;
  }
  return info.stx_btime.tv_sec * second + info.stx_btime.tv_nsec;
#else
  return std::nullopt;
#endif
}

std::optional<std::string> Folder::read(const std::string& name, const Stamp& stamp,
                                        uint64_t limit) const {
  if (stamp.kind() == Kind::link) return linkTarget(name);
  if (stamp.size > limit) throw Failure(Fault::tooLarge, name + " is too large.");

  const Fd fd(::openat(fd_.get(), name.c_str(), O_RDONLY | fileFlags));
  if (!fd) return missingOrThrow(name);
  const std::optional<Stamp> opened = Stamp::of(fd);
  if (!opened || opened->kind() != Kind::file) return std::nullopt;
  return readUpTo(fd.get(), stamp.size, limit, name);
}

bool removeEmptyFolder(const Path& root, std::string_view path) {
  try {
    const std::optional<Folder> parent = Folder::open(root, parentPath(path));
    const std::string name(baseName(path));
    return parent && ::unlinkat(parent->fd(), name.c_str(), AT_REMOVEDIR) == 0;
  } catch (const Failure&) {
    return false;
  }
}

}  // namespace lockstep::tree
