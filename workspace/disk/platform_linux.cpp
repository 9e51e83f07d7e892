#include <fcntl.h>
#include <fmt/format.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdint>
#include <cstdio>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/disk/platform.hpp"

namespace lockstep::workspace {
namespace {

constexpr const char* accessList = "system.posix_acl_access";

int renameWith(int folder, const std::string& from, int toFolder, const std::string& to,
               unsigned flags) {
  if (::renameat2(folder, from.c_str(), toFolder, to.c_str(), flags) == 0) return 0;
  return errno == EINVAL || errno == ENOSYS ? ENOTSUP : errno;
}

/// Without a delegation from their server these answer EAGAIN, as if the file were in use.
bool refusesAllLeases(int file) {
  constexpr std::array<uint32_t, 3> nfsAndSmb = {0x6969, 0xFF534D42, 0xFE534D42};
  struct statfs system{};
  return ::fstatfs(file, &system) == 0 &&
         std::find(nfsAndSmb.begin(), nfsAndSmb.end(), static_cast<uint32_t>(system.f_type)) !=
             nfsAndSmb.end();
}

/// Calls `get` once for the size, and again for the bytes.
template <typename Get>
std::string sizedValue(const Get& get) {
  std::string value(static_cast<size_t>(std::max<ssize_t>(get(nullptr, 0), 0)), '\0');
  if (!value.empty()) {
    value.resize(static_cast<size_t>(std::max<ssize_t>(get(value.data(), value.size()), 0)));
  }
  return value;
}

}  // namespace

int exchangeEntries(int folder, const std::string& first, const std::string& second) {
  return renameWith(folder, first, folder, second, RENAME_EXCHANGE);
}

int renameExclusively(int folder, const std::string& from, int toFolder, const std::string& to) {
  return renameWith(folder, from, toFolder, to, RENAME_NOREPLACE);
}

int setLease(int file, LeaseKind kind) {
  if (kind == LeaseKind::none) return ::fcntl(file, F_SETLEASE, F_UNLCK) == 0 ? 0 : errno;
  // A break is announced with SIGIO, which would end the process. SIGURG is ignored by default.
  if (::fcntl(file, F_SETSIG, SIGURG) != 0) return ENOTSUP;
  if (::fcntl(file, F_SETLEASE, kind == LeaseKind::againstAll ? F_WRLCK : F_RDLCK) == 0) return 0;
  if (errno != EAGAIN) return ENOTSUP;
  return refusesAllLeases(file) ? ENOTSUP : EAGAIN;
}

bool writerIsWaiting(int file) { return ::fcntl(file, F_GETLEASE) == F_UNLCK; }

void copyExtendedAttributes(int from, int to, std::string_view shown) {
  const std::string list =
      sizedValue([&](char* buffer, size_t size) { return ::flistxattr(from, buffer, size); });
  std::vector<std::string_view> names = split(list, '\0');
  // An access list can take away the right to set the others, so it goes last.
  std::partition(names.begin(), names.end(), [](auto name) { return name != accessList; });
  // The new file may have inherited one from its folder.
  ::fremovexattr(to, accessList);
  for (const std::string_view view : names) {
    // These vouch for the old bytes, and the kernel would drop or renew them on any write.
    if (view.empty() || view == "security.capability" || view == "security.ima" ||
        view == "security.evm") {
      continue;
    }
    const std::string name(view);
    const std::string value = sizedValue(
        [&](char* buffer, size_t size) { return ::fgetxattr(from, name.c_str(), buffer, size); });
    if (::fsetxattr(to, name.c_str(), value.data(), value.size(), 0) == 0) continue;
    if (const int error = errno; error != EPERM && error != EACCES && error != ENOTSUP) {
      throwSystemError(fmt::format("Cannot keep the attribute {} of {}", name, shown), error);
    }
  }
}

void syncData(int file, std::string_view shown) {
  if (::fdatasync(file) == 0) return;
  if (const int error = errno; error != EINVAL) {
    throwSystemError(fmt::format("Cannot sync {}", shown), error);
  }
}

timespec changeTimeOf(const struct stat& status) { return status.st_ctim; }

}  // namespace lockstep::workspace
