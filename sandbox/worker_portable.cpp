#include <sys/resource.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

#include <array>
#include <climits>

#include "base/failure.hpp"
#include "sandbox/worker.hpp"

namespace lockstep::sandbox {

Path ownProgram() {
#ifdef __APPLE__
  std::array<char, PATH_MAX> path{};
  uint32_t size = path.size();
  if (_NSGetExecutablePath(path.data(), &size) != 0)
    throw Failure(Fault::ioError, "Lockstep's own path is too long. Install it elsewhere.");
  return std::filesystem::absolute(path.data());
#else
  return std::filesystem::read_symlink("/proc/self/exe");
#endif
}

/// With no descriptor to spare it can open no file or socket. macOS does not limit memory.
void confineWorker(size_t /*memoryBytes*/) {
  const rlimit none{0, 0};
  for (const int resource : {RLIMIT_NOFILE, RLIMIT_NPROC, RLIMIT_CORE}) {
    if (::setrlimit(resource, &none) != 0) throwSystemError("Cannot confine the converter");
  }
}

}  // namespace lockstep::sandbox
