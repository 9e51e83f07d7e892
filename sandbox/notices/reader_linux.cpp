#include <fcntl.h>
#include <linux/fs.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>

#include "base/files.hpp"
#include "sandbox/notices/reader.hpp"

namespace lockstep::sandbox {
namespace {

/// Empty, with `errno` set, if it is not a link.
std::string linkTarget(int folder, const char* path) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = ::readlinkat(folder, path, target.data(), target.size());
  return {target.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

std::string procPath(int thread, std::string_view entry) {
  return ("/proc/" + std::to_string(thread) + '/').append(entry);
}

std::string joined(std::string folder, std::string_view name) {
  if (!folder.ends_with('/')) folder += '/';
  return folder.append(name);
}

/// Takes a leading "/proc/self/fd/N" off the path. Such a link means another thing to each process.
std::optional<int> takeOwnDescriptor(std::string& path) {
  for (const std::string_view folder : {"/proc/self/fd/", "/proc/thread-self/fd/", "/dev/fd/"}) {
    if (!path.starts_with(folder)) continue;
    int descriptor = -1;
    const char* end =
        std::from_chars(path.data() + folder.size(), path.data() + path.size(), descriptor).ptr;
    path.erase(0, path.find_first_not_of('/', static_cast<size_t>(end - path.data())));
    return descriptor;
  }
  return std::nullopt;
}

bool canChangeNamedFile(uint64_t openFlags) {
  return (openFlags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)) != 0 &&
         (openFlags & (O_PATH | O_DIRECTORY)) == 0;
}

}  // namespace

bool Caller::hasReturned() const {
  const Fd file(::open(procPath(thread, "syscall").c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 16> text{};
  const ssize_t size = file ? ::read(file.get(), text.data(), text.size()) : -1;
  if (size < 0) return errno == ENOENT || errno == ESRCH;
  // It says "running", or starts with the number of the call that the thread sleeps in.
  int sleepingIn = call;
  std::from_chars(text.data(), text.data() + size, sleepingIn);
  return sleepingIn != call;
}

std::optional<FileNotice> NoticeReader::read(const Caller& caller, Arguments arguments) {
  const std::span<const NoticedCall> calls = noticedCalls();
  const auto call = std::ranges::find(calls, caller.call, &NoticedCall::number);
  if (call == calls.end()) return std::nullopt;
  thread_ = caller.thread;
  std::optional<FileNotice> notice;
  try {
    notice = decode(*call, arguments);
  } catch (const Unreadable&) {
    notice.emplace();
  }
  if (notice) notice->caller = caller;
  return notice;
}

std::optional<FileNotice> NoticeReader::decode(const NoticedCall& call, Arguments arguments) {
  using Kind = FileNotice::Kind;
  using Flags = NoticedCall::Flags;
  FileNotice notice{call.kind};
  uint64_t flags = arguments[call.flags];
  bool followPath = call.kind == Kind::write || call.kind == Kind::changeMode;
  bool followSource = false;
  switch (call.meaning) {
    case Flags::none: break;
    case Flags::openHow:
      // The flags come first in `open_how`.
      if (!copyFrom(flags, {reinterpret_cast<char*>(&flags), sizeof flags})) return std::nullopt;
      [[fallthrough]];
    case Flags::open:
      if (!canChangeNamedFile(flags)) return std::nullopt;
      followPath = (flags & (O_NOFOLLOW | O_EXCL)) == 0;
      break;
    case Flags::rename:
      if ((flags & RENAME_EXCHANGE) != 0) notice.kind = Kind::exchange;
      notice.mayReplace = (flags & RENAME_NOREPLACE) == 0;
      break;
    case Flags::unlink:
      if ((flags & AT_REMOVEDIR) != 0) notice.kind = Kind::removeFolder;
      break;
    case Flags::link: followSource = (flags & AT_SYMLINK_FOLLOW) != 0; break;
    case Flags::at: followPath = (flags & AT_SYMLINK_NOFOLLOW) == 0; break;
  }
  notice.path = pathOf(call.path, arguments, followPath);
  if (call.source.exist()) notice.source = pathOf(call.source, arguments, followSource);
  const bool lacksSource = call.kind == Kind::rename && notice.source.empty();
  if (notice.path.empty() || lacksSource) return std::nullopt;
  return notice;
}

bool NoticeReader::copyFrom(uint64_t address, std::span<char> into) const {
  const iovec local{into.data(), into.size()};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the address is in another process.
  const iovec remote{reinterpret_cast<void*>(address), into.size()};
  const ssize_t size = ::process_vm_readv(thread_, &local, 1, &remote, 1, 0);
  if (size < 0 && errno != EFAULT) throw Unreadable();
  return size == static_cast<ssize_t>(into.size());
}

std::string NoticeReader::textAt(uint64_t address) const {
  // No piece crosses a page, since the next page may not be mapped.
  std::array<char, 256> piece;
  std::string text;
  while (text.size() < PATH_MAX) {
    const size_t size = piece.size() - (address % piece.size());
    if (!copyFrom(address, {piece.data(), size})) break;
    const std::string_view read(piece.data(), size);
    const size_t end = read.find('\0');
    text += read.substr(0, end);
    if (end != std::string_view::npos) break;
    address += size;
  }
  return text;
}

std::string NoticeReader::pathOf(const PathArguments& which, Arguments arguments, bool followLast) {
  std::string path = which.path < 0 ? "" : textAt(arguments[static_cast<size_t>(which.path)]);
  int base =
      which.base < 0 ? AT_FDCWD : static_cast<int>(arguments[static_cast<size_t>(which.base)]);
  base = takeOwnDescriptor(path).value_or(base);
  if (path.empty()) return base == AT_FDCWD ? "" : pathOfDescriptor(base);
  std::string folder = path.starts_with('/') ? "/" : pathOfDescriptor(base);
  return folder.empty() ? "" : resolve(std::move(folder), std::move(path), followLast);
}

std::string NoticeReader::pathOfDescriptor(int descriptor) const {
  const std::string entry = descriptor == AT_FDCWD ? "cwd" : "fd/" + std::to_string(descriptor);
  std::string path = linkTarget(AT_FDCWD, procPath(thread_, entry).c_str());
  if (path.empty() && errno != ENOENT) throw Unreadable();
  const bool isNameless =
      path.ends_with(" (deleted)") && ::access(procPath(thread_, "root" + path).c_str(), F_OK) != 0;
  return path.starts_with('/') && !isNameless ? path : "";
}

/// `folder` is real, and `path` is absolute or relative to it.
std::string NoticeReader::resolve(std::string folder, std::string path, bool followLast) {
  constexpr int mostLinks = 40;
  for (int links = 0; links < mostLinks; ++links) {
    path.erase(path.find_last_not_of('/') + 1);
    if (path.starts_with('/')) folder = "/";
    const size_t slash = path.rfind('/');
    const std::string name = path.substr(slash + 1);
    if (name.empty() || name == "." || name == "..") return realFolder(joined(folder, path));
    if (slash != std::string::npos) folder = realFolder(joined(folder, path.substr(0, slash)));
    std::string real = joined(folder, name);
    path = followLast ? linkTarget(root(), real.c_str() + 1) : "";
    if (path.empty()) return real;
  }
  return "";
}

/// Follows links as the command would, within its own root.
std::string NoticeReader::realFolder(const std::string& path) {
  const open_how how{.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
  Fd folder;
  // A rename anywhere on the machine can spoil the check of a "..".
  for (int tries = 0; tries < 100 && !folder && (tries == 0 || errno == EAGAIN); ++tries) {
    folder.reset(static_cast<int>(::syscall(SYS_openat2, root(), path.c_str(), &how, sizeof how)));
  }
  // The call will fail too, unless another thread is just making the folder.
  if (!folder) return (Path(path) / "").lexically_normal().parent_path();
  std::string real =
      linkTarget(AT_FDCWD, ("/proc/self/fd/" + std::to_string(folder.get())).c_str());
  if (real.empty()) throw Unreadable();
  return real;
}

int NoticeReader::root() {
  if (!root_) root_.reset(::open(procPath(thread_, "root").c_str(), O_PATH | O_CLOEXEC));
  if (!root_) throw Unreadable();
  return root_.get();
}

}  // namespace lockstep::sandbox
