#include "workspace/git/library.hpp"

#include <array>
#include <string>

#include "base/dynamic_library.hpp"
#include "base/failure.hpp"

namespace lockstep::git {
namespace {

Library loadLibrary() {
#ifdef __APPLE__
  const std::string file = "libgit2." LIBGIT2_SOVERSION ".dylib";
#else
  const std::string file = "libgit2.so." LIBGIT2_SOVERSION;
#endif
  const DynamicLibrary source({file, LOCKSTEP_GIT2_FOLDER "/" + file}, "libgit2");
  Library git;
#define LOCKSTEP_GIT_LOAD(name) git.name = source.function<decltype(::name)>(#name);
  LOCKSTEP_GIT_FUNCTIONS(LOCKSTEP_GIT_LOAD)
#undef LOCKSTEP_GIT_LOAD
  if (git.git_libgit2_init() < 0) throw Failure(Fault::unsupported, "libgit2 did not start.");

  git.git_libgit2_opts(GIT_OPT_SET_CACHE_MAX_SIZE, ssize_t{4} << 20);
  // The check guards against configuration that runs programs, and nothing here runs any.
  git.git_libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 0);
  // These change nothing about how objects and references are read.
  std::array<const char*, 3> harmless = {"partialclone", "preciousobjects", "worktreeconfig"};
  git.git_libgit2_opts(GIT_OPT_SET_EXTENSIONS, harmless.data(), harmless.size());
  return git;
}

}  // namespace

const Library& library() {
  static const Library loaded = loadLibrary();
  return loaded;
}

}  // namespace lockstep::git
