#include <seccomp.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>
#include <memory>

#include "base/failure.hpp"
#include "sandbox/worker.hpp"

namespace lockstep::sandbox {

// This holds even after an upgrade has replaced the file.
Path ownProgram() { return "/proc/self/exe"; }

void confineWorker(size_t memoryBytes) {
  size_t mappedPages = 0;
  std::ifstream("/proc/self/statm") >> mappedPages;
  const rlim_t most = mappedPages * static_cast<size_t>(::getpagesize()) + memoryBytes;
  const rlimit memory{most, most};
  const rlimit noCore{0, 0};
  // These fail only if the limit is lower already.
  ::setrlimit(RLIMIT_AS, &memory);
  ::setrlimit(RLIMIT_CORE, &noCore);

  const std::unique_ptr<void, void (*)(scmp_filter_ctx)> filter(seccomp_init(SCMP_ACT_ERRNO(EPERM)),
                                                                seccomp_release);
  bool built = filter != nullptr;
  for (const char* name : {"read", "write", "brk", "mmap", "mmap2", "mremap", "munmap", "mprotect",
                           "madvise", "futex", "exit", "exit_group"}) {
    built = built && seccomp_rule_add(filter.get(), SCMP_ACT_ALLOW,
                                      seccomp_syscall_resolve_name(name), 0) == 0;
  }
  if (!built || seccomp_load(filter.get()) != 0) {
    throw Failure(Fault::sandboxUnavailable,
                  "This system has no seccomp, which Lockstep needs to read images and pages.");
  }
}

}  // namespace lockstep::sandbox
