#include "workspace/git/library.hpp"

#include <array>

#include "base/failure.hpp"

namespace lockstep::git {

#ifdef __APPLE__
#define LOCKSTEP_GIT2_FILE "libgit2." LIBGIT2_SOVERSION ".dylib"
#else
#define LOCKSTEP_GIT2_FILE "libgit2.so." LIBGIT2_SOVERSION
#endif

Library::Library()
    : DynamicLibrary({LOCKSTEP_GIT2_FILE, LOCKSTEP_GIT2_FOLDER "/" LOCKSTEP_GIT2_FILE}, "libgit2") {
  if (init() < 0) throw Failure(Fault::unsupported, "libgit2 did not start.");

  // A tree is quick to read again, and each draft's process would keep all of them.
  setOption(GIT_OPT_SET_CACHE_MAX_SIZE, ssize_t{64} << 10);
#ifndef LOCKSTEP_PORTABLE
  // A build with Mbed TLS has just loaded the system's certificates, 400 KB that are never used.
  // Naming a folder with no files frees them.
  setOption(GIT_OPT_SET_SSL_CERT_LOCATIONS, static_cast<const char*>(nullptr), "/proc/self/task");
#endif
  // The check guards against configuration that runs programs, and nothing here runs any.
  setOption(GIT_OPT_SET_OWNER_VALIDATION, 0);
  // These change nothing about how objects and references are read.
  std::array<const char*, 4> harmless = {"partialclone", "preciousobjects", "relativeworktrees",
                                         "worktreeconfig"};
  setOption(GIT_OPT_SET_EXTENSIONS, harmless.data(), harmless.size());
}

}  // namespace lockstep::git
