#include <fcntl.h>
#include <fmt/format.h>
#ifdef __APPLE__
#include <copyfile.h>
#endif

#include <cstdio>

#include "base/failure.hpp"
#include "base/fd.hpp"
#include "workspace/disk/platform.hpp"

// For macOS. Where Linux has the same call by another name, that stands in, so this can be tested.
namespace lockstep::workspace {
namespace {

enum class Rename { exchanging, exclusively };

int renameWith(int folder, const std::string& from, int toFolder, const std::string& to,
               Rename how) {
#ifdef __APPLE__
  const unsigned flags = how == Rename::exchanging ? RENAME_SWAP : RENAME_EXCL;
  if (::renameatx_np(folder, from.c_str(), toFolder, to.c_str(), flags) == 0) return 0;
#else
  const unsigned flags = how == Rename::exchanging ? RENAME_EXCHANGE : RENAME_NOREPLACE;
  if (::renameat2(folder, from.c_str(), toFolder, to.c_str(), flags) == 0) return 0;
#endif
  return errno == EINVAL ? ENOTSUP : errno;
}

}  // namespace

int exchangeEntries(int folder, const std::string& first, const std::string& second) {
  return renameWith(folder, first, folder, second, Rename::exchanging);
}

int renameExclusively(int folder, const std::string& from, int toFolder, const std::string& to) {
  return renameWith(folder, from, toFolder, to, Rename::exclusively);
}

int setLease(int /*file*/, LeaseKind /*kind*/) { return ENOTSUP; }

bool writerIsWaiting(int /*file*/) { return false; }

void syncData(int file, std::string_view shown) { syncToDisk(file, shown); }

#ifdef __APPLE__

void copyExtendedAttributes(int from, int to, std::string_view shown) {
  if (::fcopyfile(from, to, nullptr, COPYFILE_XATTR | COPYFILE_ACL) == 0) return;
  if (const int error = errno; error != EPERM && error != EACCES && error != ENOTSUP) {
    throwSystemError(fmt::format("Cannot keep the attributes of {}", shown), error);
  }
}

timespec changeTimeOf(const struct stat& status) { return status.st_ctimespec; }

#else

void copyExtendedAttributes(int /*from*/, int /*to*/, std::string_view /*shown*/) {}

timespec changeTimeOf(const struct stat& status) { return status.st_ctim; }

#endif

}  // namespace lockstep::workspace
