#include <copyfile.h>
#include <fmt/format.h>
#include <sys/stdio.h>

#include "base/failure.hpp"
#include "base/fd.hpp"
#include "workspace/disk/platform.hpp"

namespace lockstep::workspace {
namespace {

int renameWith(int folder, const std::string& from, int toFolder, const std::string& to,
               unsigned flags) {
  if (::renameatx_np(folder, from.c_str(), toFolder, to.c_str(), flags) == 0) return 0;
  return errno == EINVAL ? ENOTSUP : errno;
}

}  // namespace

int exchangeEntries(int folder, const std::string& first, const std::string& second) {
  return renameWith(folder, first, folder, second, RENAME_SWAP);
}

int renameExclusively(int folder, const std::string& from, int toFolder, const std::string& to) {
  return renameWith(folder, from, toFolder, to, RENAME_EXCL);
}

int setLease(int /*file*/, LeaseKind /*kind*/) { return ENOTSUP; }

bool writerIsWaiting(int /*file*/) { return false; }

void copyExtendedAttributes(int from, int to, std::string_view shown) {
  if (::fcopyfile(from, to, nullptr, COPYFILE_XATTR | COPYFILE_ACL) == 0) return;
  if (const int error = errno; error != EPERM && error != EACCES && error != ENOTSUP) {
    throwSystemError(fmt::format("Cannot keep the attributes of {}", shown), error);
  }
}

void syncData(int file, std::string_view shown) { syncToDisk(file, shown); }

timespec changeTimeOf(const struct stat& status) { return status.st_ctimespec; }

}  // namespace lockstep::workspace
