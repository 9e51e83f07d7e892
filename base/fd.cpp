#include "base/fd.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/failure.hpp"

namespace lockstep {

Fd Fd::duplicate(int fd) {
  Fd copy(::fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  if (!copy) throwSystemError("Cannot duplicate a descriptor");
  return copy;
}

void Fd::reset(int fd) {
  if (fd_ >= 0) ::close(fd_);
  fd_ = fd;
}

Pipe Pipe::open() {
  std::array<int, 2> ends{};
#ifdef __APPLE__
  if (::pipe(ends.data()) != 0) throwSystemError("Cannot make a pipe");
  for (const int end : ends) ::fcntl(end, F_SETFD, FD_CLOEXEC);
#else
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throwSystemError("Cannot make a pipe");
#endif
  return {Fd(ends[0]), Fd(ends[1])};
}

void writeAll(int fd, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<size_t>(written));
    } else if (const int error = errno; error != EINTR) {
      throwSystemError("Cannot write " + std::string(name), error);
    }
  }
}

std::string readAll(int fd, std::string_view name) {
  struct stat status{};
  const size_t expected = ::fstat(fd, &status) == 0 ? static_cast<size_t>(status.st_size) : 0;
  // One spare byte lets the read that finds the end happen without growing the buffer.
  std::string bytes(std::max<size_t>(expected + 1, 4096), '\0');
  size_t size = 0;
  while (true) {
    if (size == bytes.size()) bytes.resize(size * 2);
    const ssize_t count = ::read(fd, bytes.data() + size, bytes.size() - size);
    if (count == 0) break;
    if (count > 0) {
      size += static_cast<size_t>(count);
    } else if (const int error = errno; error != EINTR) {
      throwSystemError("Cannot read " + std::string(name), error);
    }
  }
  bytes.resize(size);
  return bytes;
}

std::string readFromStart(int fd, std::string_view name) {
  ::lseek(fd, 0, SEEK_SET);
  return readAll(fd, name);
}

void syncToDisk(int fd, std::string_view name) {
#ifdef __APPLE__
  // fsync() there stops at the drive's cache. Not every file system has the stronger call.
  if (::fcntl(fd, F_FULLFSYNC) == 0) return;
#endif
  if (::fsync(fd) == 0) return;
  // EINVAL: the file system has no notion of syncing this kind of file.
  if (const int error = errno; error != EINVAL) {
    throwSystemError("Cannot sync " + std::string(name), error);
  }
}

size_t descriptorLimit() {
  static const size_t limit = [] {
    constexpr rlim_t wanted = 10'240;  // The most that macOS gives.
    rlimit now{};
    if (::getrlimit(RLIMIT_NOFILE, &now) != 0) throwSystemError("Cannot read the limit on files");
    const rlimit raised{std::max(now.rlim_cur, std::min(wanted, now.rlim_max)), now.rlim_max};
    return static_cast<size_t>(::setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur
                                                                        : now.rlim_cur);
  }();
  return limit;
}

}  // namespace lockstep
