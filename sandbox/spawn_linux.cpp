#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "sandbox/linux_calls.hpp"
#include "sandbox/spawn.hpp"

// A child made here shares the server's memory until it executes or ends, so the cost does not grow
// with the server. It may only make system calls, and sanitizers must keep their hands off it.
#define LOCKSTEP_BARE_CHILD __attribute__((no_sanitize("address", "thread", "undefined")))

// ThreadSanitizer takes every call of clone() for a fork. This is glibc's other name for it.
#ifdef __GLIBC__
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" int __clone(int (*)(void*), void*, int, void*, ...);
#define LOCKSTEP_CLONE __clone
#else
#define LOCKSTEP_CLONE clone
#endif

namespace lockstep::sandbox {
namespace {

struct Namespaces {
  const int* namespaces;
  size_t count;
};

struct ChildSetUp {
  char* const* argv;
  char* const* environment;
  const char* cwd;
  int* descriptors;
  int descriptorCount;
  Namespaces joining;
  /// Zero if the child may outlive it.
  pid_t server;
  long descriptorLimit;
  int controlGroup;
  int error;
};

struct SocketRequest {
  Namespaces joining;
  int family;
  int socket;
  int error;
};

/// An `ExtraMount`, as a child can read it.
struct BareMount {
  const char* source;
  const char* target;
  const char* overlay;
  uint64_t attributes;
};

struct MountRequest {
  Namespaces joining;
  const BareMount* mounts;
  size_t count;
  bool done;
};

LOCKSTEP_BARE_CHILD bool joinNamespaces(const Namespaces& joining) {
  for (size_t index = 0; index < joining.count; ++index) {
    if (::syscall(SYS_setns, joining.namespaces[index], 0) != 0) return false;
  }
  return true;
}

LOCKSTEP_BARE_CHILD bool placeDescriptors(const ChildSetUp& launch) {
  const int count = launch.descriptorCount;
  // First out of the way, since one may sit where another belongs.
  for (int index = 0; index < count; ++index) {
    int& source = launch.descriptors[index];
    if (source < count) source = static_cast<int>(::syscall(SYS_fcntl, source, F_DUPFD, count));
  }
  for (int index = 0; index < count; ++index) {
    if (::syscall(SYS_dup3, launch.descriptors[index], index, 0) < 0) return false;
  }
  if (::syscall(SYS_close_range, count, ~0U, 0) == 0) return true;
  for (long fd = count; fd < launch.descriptorLimit; ++fd) ::syscall(SYS_close, fd);
  return true;
}

LOCKSTEP_BARE_CHILD void resetSignals() {
  // All zeros is the default action and the empty set, in every architecture's layout.
  static const struct sigaction zeros{};
  constexpr size_t kernelSetBytes = _NSIG / 8;
  for (int number = 1; number < _NSIG; ++number) {
    ::syscall(SYS_rt_sigaction, number, &zeros, nullptr, kernelSetBytes);
  }
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &zeros, nullptr, kernelSetBytes);
}

LOCKSTEP_BARE_CHILD bool followServer(pid_t server) {
  return server == 0 || (::syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0 &&
                         ::syscall(SYS_getppid) == server);
}

LOCKSTEP_BARE_CHILD int becomeProgram(void* argument) {
  auto& launch = *static_cast<ChildSetUp*>(argument);
  // Joining a user namespace clears the parent-death signal, so that comes first.
  if ((launch.controlGroup < 0 || ::syscall(SYS_write, launch.controlGroup, "0", 1) == 1) &&
      ::syscall(SYS_setsid) >= 0 && joinNamespaces(launch.joining) && followServer(launch.server) &&
      ::syscall(SYS_chdir, launch.cwd) == 0 && placeDescriptors(launch)) {
    resetSignals();
    ::syscall(SYS_execve, launch.argv[0], launch.argv, launch.environment);
  }
  launch.error = errno;
  return 1;
}

LOCKSTEP_BARE_CHILD int makeSocket(void* argument) {
  auto& request = *static_cast<SocketRequest*>(argument);
  if (joinNamespaces(request.joining)) {
    request.socket =
        static_cast<int>(::syscall(SYS_socket, request.family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  }
  request.error = errno;
  return 0;
}

LOCKSTEP_BARE_CHILD int makeMounts(void* argument) {
  auto& request = *static_cast<MountRequest*>(argument);
  if (!joinNamespaces(request.joining)) return 0;
  for (size_t index = 0; index < request.count; ++index) {
    const BareMount& one = request.mounts[index];
    const long made =
        one.overlay != nullptr
            ? ::syscall(SYS_mount, "overlay", one.target, "overlay", 0UL, one.overlay)
            : ::syscall(SYS_mount, one.source, one.target, nullptr, uint64_t{MS_BIND}, nullptr);
    // As `struct mount_attr`, which older C libraries lack.
    const struct {
      uint64_t set, clear, propagation, userNamespace;
    } change = {one.attributes, 0, 0, 0};
    if (made != 0 || ::syscall(SYS_mount_setattr, AT_FDCWD, one.target, AT_SYMLINK_NOFOLLOW,
                               &change, sizeof change) != 0) {
      return 0;
    }
  }
  request.done = true;
  return 0;
}

/// Returns once the child has executed a program or ended.
pid_t runBareChild(int (*body)(void*), void* argument, int flags) {
  constexpr size_t stackBytes = size_t{64} << 10;
  std::vector<char> stack(stackBytes);
  // One of the server's handlers must never run in the child.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const ScopeExit restore([&] { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); });
  const pid_t pid = LOCKSTEP_CLONE(body, stack.data() + stack.size(),
                                   flags | CLONE_VM | CLONE_VFORK | SIGCHLD, argument);
  if (pid < 0) throwSystemError("Cannot start a process");
  return pid;
}

void reapBareChild(pid_t pid) {
  while (::waitpid(pid, nullptr, 0) < 0 && errno == EINTR) {
  }
}

}  // namespace

pid_t spawn(SpawnPlan& plan) {
  constexpr long mostDescriptors = 1L << 20;
  ChildSetUp launch{plan.argv.data(),
                    plan.environment.data(),
                    plan.cwd,
                    plan.descriptors.data(),
                    static_cast<int>(plan.descriptors.size()),
                    {plan.namespaces.data(), plan.namespaces.size()},
                    plan.killWithServer ? ::getpid() : 0,
                    std::min(::sysconf(_SC_OPEN_MAX), mostDescriptors),
                    plan.controlGroup,
                    0};
  const pid_t pid = runBareChild(becomeProgram, &launch, 0);
  if (launch.error == 0) return pid;
  reapBareChild(pid);
  throwSpawnError(plan.argv.front(), launch.error);
}

Fd watchExit(pid_t pid) { return Fd(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))); }

Fd openSocketIn(const std::vector<int>& namespaces, int family) {
  // A process with threads cannot change its user namespace; a child that shares its descriptors
  // can.
  SocketRequest request{{namespaces.data(), namespaces.size()}, family, -1, 0};
  reapBareChild(runBareChild(makeSocket, &request, CLONE_FILES));
  if (request.socket < 0) throwSystemError("Cannot open a socket in the sandbox", request.error);
  return Fd(request.socket);
}

bool mountIn(const std::vector<int>& namespaces, const std::vector<ExtraMount>& mounts) {
  std::vector<BareMount> bare;
  bare.reserve(mounts.size());
  for (const ExtraMount& one : mounts) {
    // The attributes of `mount_setattr` have the values of these flags.
    const uint64_t attributes =
        uint64_t{MS_NOSUID | MS_NODEV} | (one.readOnly ? uint64_t{MS_RDONLY} : 0);
    bare.push_back({one.source.c_str(), one.target.c_str(),
                    one.overlay.empty() ? nullptr : one.overlay.c_str(), attributes});
  }
  MountRequest request{{namespaces.data(), namespaces.size()}, bare.data(), bare.size(), false};
  reapBareChild(runBareChild(makeMounts, &request, CLONE_FILES));
  return request.done;
}

Fd memoryFile(const char* name, std::string_view bytes, bool executable) {
  constexpr unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
  constexpr unsigned mayExecute = 0x10;  // MFD_EXEC, which kernels before 6.3 refuse and imply.
  Fd file(::memfd_create(name, executable ? flags | mayExecute : flags));
  if (!file && errno == EINVAL) file.reset(::memfd_create(name, flags));
  if (!file && executable) return file;
  if (!file) throwSystemError("Cannot make a file in memory");
  writeAll(file.get(), bytes, name);
  if (::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) !=
          0 ||
      ::lseek(file.get(), 0, SEEK_SET) != 0) {
    throwSystemError("Cannot seal a file in memory");
  }
  return file;
}

}  // namespace lockstep::sandbox
