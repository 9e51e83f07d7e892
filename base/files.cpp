#include "base/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/digest.hpp"
#include "base/failure.hpp"

namespace lockstep {

Fd openFile(const Path& path, int flags) {
  Fd file(::open(path.c_str(), flags | O_CLOEXEC, 0600));
  if (!file) {
    const int error = errno;
    throwSystemError("Cannot open " + path.string(), error);
  }
  return file;
}

std::optional<std::string> readFileIfPresent(const Path& path) {
  // O_NONBLOCK, so that a FIFO in the file's place cannot hang the caller.
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) {
    const int error = errno;
    if (error == ENOENT || error == ENOTDIR) return std::nullopt;
    throwSystemError("Cannot open " + path.string(), error);
  }
  struct stat status{};
  if (::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
    throw Failure(Fault::ioError, "Cannot read " + path.string() + ": it is not a regular file");
  }
  return readAll(file.get(), path.native());
}

void makePrivateFolders(const Path& path) {
  if (::mkdir(path.c_str(), 0700) == 0 || errno == EEXIST) return;
  if (errno == ENOENT && path.has_parent_path() && path.parent_path() != path) {
    makePrivateFolders(path.parent_path());
    if (::mkdir(path.c_str(), 0700) == 0 || errno == EEXIST) return;
  }
  const int error = errno;
  throwSystemError("Cannot make the folder " + path.string(), error);
}

void writePrivateFile(const Path& path, std::string_view bytes, Durability durability) {
  makePrivateFolders(path.parent_path());
  const Path staged = path.string() + "." + randomHex(6) + ".tmp";
  try {
    const Fd file = openFile(staged, O_WRONLY | O_CREAT | O_EXCL);
    writeAll(file.get(), bytes, path.native());
    if (durability == Durability::synced) syncToDisk(file.get(), path.native());
    if (::rename(staged.c_str(), path.c_str()) != 0) {
      const int error = errno;
      throwSystemError("Cannot replace " + path.string(), error);
    }
  } catch (...) {
    ::unlink(staged.c_str());
    throw;
  }
  if (durability == Durability::synced) syncFolder(path.parent_path());
}

void syncFolder(const Path& path) {
  syncToDisk(openFile(path, O_RDONLY | O_DIRECTORY).get(), path.native());
}

bool isWithin(const Path& path, const Path& folder) {
  const std::string_view inner = path.native();
  std::string_view outer = folder.native();
  if (outer.empty()) return false;
  if (outer.ends_with('/')) outer.remove_suffix(1);
  return inner.starts_with(outer) && (inner.size() == outer.size() || inner[outer.size()] == '/');
}

}  // namespace lockstep
