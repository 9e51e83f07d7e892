#include "workspace/paths/small_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

namespace lockstep::workspace {

std::optional<std::string> readSmallFile(const Path& path, LastLink last, size_t sizeLimit) {
  const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
  const Fd file(::open(path.c_str(), last == LastLink::keep ? flags | O_NOFOLLOW : flags));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) return std::nullopt;
  if (!S_ISREG(status.st_mode) || static_cast<size_t>(status.st_size) > sizeLimit)
    return std::nullopt;
  return readAll(file.get(), path.native());
}

}  // namespace lockstep::workspace
