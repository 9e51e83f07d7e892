#include "workspace/disk/folder.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <climits>
#include <thread>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/paths/glob.hpp"

namespace lockstep::workspace {
namespace {

constexpr int folderFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
constexpr int maxOpenAttempts = 200;

std::string_view kindName(mode_t mode) {
  if (S_ISFIFO(mode)) return "a FIFO";
  return S_ISSOCK(mode) ? "a socket" : "a device";
}

void requireReadable(const struct stat& status, std::string_view shown) {
  if (S_ISDIR(status.st_mode)) {
    throw Failure(Fault::unsupported,
                  fmt::format("{} is a folder, not a file. Use list_files to see into it.", shown));
  }
  if (!S_ISREG(status.st_mode)) {
    throw Failure(Fault::unsupported, fmt::format("{} is {}, not a regular file, so it cannot be "
                                                  "read or edited.",
                                                  shown, kindName(status.st_mode)));
  }
  if (static_cast<size_t>(status.st_size) > maxFileBytes) {
    throw Failure(Fault::tooLarge,
                  fmt::format("{} has {} bytes, over the limit of {} MiB. Use a command such as "
                              "head or grep on it.",
                              shown, status.st_size, maxFileBytes >> 20));
  }
}

std::optional<Content> readLink(int folder, const std::string& name) {
  std::array<char, PATH_MAX> target{};
  const ssize_t length = ::readlinkat(folder, name.c_str(), target.data(), target.size());
  if (length < 0) return std::nullopt;
  Content content(std::string(target.data(), static_cast<size_t>(length)));
  content.symlink = true;
  return content;
}

}  // namespace

Fd openFolder(const Path& root, std::string_view relative) {
  Fd folder(::open(root.c_str(), folderFlags));
  if (!folder) {
    const int error = errno;
    throwSystemError("Cannot open the workspace folder " + root.string(), error);
  }
  if (relative.empty()) return folder;
  for (const std::string_view part : split(relative, '/')) {
    const std::string name(part);
    if (name == "..") throw Failure(Fault::outsideWorkspace, "A path may not climb out of a root.");
    Fd inner(::openat(folder.get(), name.c_str(), folderFlags));
    if (!inner) {
      const int error = errno;
      if (error == ENOENT) return {};
      if (error != ENOTDIR && error != ELOOP) {
        throwSystemError(fmt::format("Cannot open the folder {}", relative), error);
      }
      // Whatever is there now, a moment ago it was not a folder.
      const std::optional<struct stat> status = statEntry(folder.get(), name, relative);
      if (status && !S_ISLNK(status->st_mode) && !S_ISDIR(status->st_mode)) return {};
      throw Failure(Fault::outsideWorkspace,
                    fmt::format("A folder in {} was replaced by a symbolic link during the call, "
                                "so it was not entered.",
                                relative));
    }
    folder = std::move(inner);
  }
  return folder;
}

std::string_view folderOf(std::string_view relative) {
  const size_t slash = relative.rfind('/');
  return relative.substr(0, slash == std::string_view::npos ? 0 : slash);
}

std::optional<struct stat> statEntry(int folder, const std::string& name, std::string_view shown) {
  struct stat status{};
  if (::fstatat(folder, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) return status;
  const int error = errno;
  if (error == ENOENT) return std::nullopt;
  throwSystemError(fmt::format("Cannot look at {}", shown), error);
}

Fd openEntry(int folder, const std::string& name, int access, std::string_view shown) {
  for (int attempt = 1;; ++attempt) {
    Fd file(
        ::openat(folder, name.c_str(), access | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    const int error = errno;
    if (file || error == ENOENT || error == ELOOP) return file;
    // EWOULDBLOCK: someone holds a lease on it, as a write of ours does for a moment.
    if (error != EWOULDBLOCK || attempt == maxOpenAttempts) {
      throwSystemError(fmt::format("Cannot open {}", shown), error);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

Fd openRegular(const RootedPath& path) {
  const Fd folder = openFolder(path.root, folderOf(path.relative));
  if (!folder) return {};
  const std::string name(lastName(path.relative));
  const std::optional<struct stat> status = statEntry(folder.get(), name, path.name);
  if (!status || !S_ISREG(status->st_mode)) return {};
  return openEntry(folder.get(), name, O_RDONLY, path.name);
}

DiskFile readEntry(int folder, const std::string& name, std::string_view shown) {
  for (int attempt = 0; attempt < maxOpenAttempts; ++attempt) {
    std::optional<struct stat> status = statEntry(folder, name, shown);
    if (!status) return {};
    if (S_ISLNK(status->st_mode)) {
      if (std::optional<Content> link = readLink(folder, name)) return {std::move(link), 1};
      continue;
    }
    // Before opening, which for a device can have effects; and after, in case it was replaced.
    requireReadable(*status, shown);
    const Fd file = openEntry(folder, name, O_RDONLY, shown);
    if (!file || ::fstat(file.get(), &*status) != 0) continue;
    requireReadable(*status, shown);
    Content content(readAll(file.get(), shown));
    content.mode = status->st_mode & ALLPERMS;
    return {std::move(content), status->st_nlink};
  }
  throw Failure(Fault::ioError, fmt::format("{} keeps being replaced. Try again later.", shown));
}

std::string readOpenFile(int file, std::string_view shown) {
  ::lseek(file, 0, SEEK_SET);
  return readAll(file, shown);
}

}  // namespace lockstep::workspace
