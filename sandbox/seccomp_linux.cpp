#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <memory>

#include "base/failure.hpp"
#include "sandbox/linux_calls.hpp"
#include "sandbox/notices/calls.hpp"
#include "sandbox/seccomp.hpp"

namespace lockstep::sandbox {
namespace {

/// Allows what it is not told to refuse. A program for another architecture is killed, since its
/// calls have other numbers.
class Filter {
 public:
  Filter() : context_(seccomp_init(SCMP_ACT_ALLOW), seccomp_release) {
    check(context_
              ? seccomp_attr_set(context_.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS)
              : -ENOMEM);
  }

  void refuse(std::initializer_list<const char*> calls, int error,
              std::initializer_list<scmp_arg_cmp> conditions = {}) {
    for (const char* name : calls) {
      const int call = seccomp_syscall_resolve_name(name);
      if (call == __NR_SCMP_ERROR) check(-ENOSYS);
      check(seccomp_rule_add_array(context_.get(), SCMP_ACT_ERRNO(static_cast<unsigned>(error)),
                                   call, static_cast<unsigned>(conditions.size()),
                                   conditions.begin()));
    }
  }

  void notify(int call, std::initializer_list<scmp_arg_cmp> conditions = {}) {
    check(seccomp_rule_add_array(context_.get(), SCMP_ACT_NOTIFY, call,
                                 static_cast<unsigned>(conditions.size()), conditions.begin()));
  }

  Fd compile() const {
    const Fd scratch(::memfd_create("seccomp", MFD_CLOEXEC));
    check(scratch ? seccomp_export_bpf(context_.get(), scratch.get()) : -errno);
    ::lseek(scratch.get(), 0, SEEK_SET);
    return memoryFile("seccomp", readAll(scratch.get(), "the seccomp program"), false);
  }

 private:
  static void check(int result) {
    if (result >= 0) return;
    throw Failure(Fault::sandboxUnavailable,
                  std::string("Cannot build the seccomp filter: ") + std::strerror(-result));
  }

  std::unique_ptr<void, void (*)(scmp_filter_ctx)> context_;
};

scmp_arg_cmp masked(unsigned argument, uint64_t mask, uint64_t value) {
  return {argument, SCMP_CMP_MASKED_EQ, mask, value};
}

/// The kernel ignores the upper half of an `int`, so the filter must too.
scmp_arg_cmp intEquals(unsigned argument, uint64_t value) {
  return masked(argument, UINT32_MAX, value);
}

void refuseEscapes(Filter& filter) {
  // In a namespace of its own, a command could move a hidden file from under its mask.
#if defined(__s390__)
  constexpr unsigned cloneFlags = 1;
#else
  constexpr unsigned cloneFlags = 0;
#endif
  filter.refuse({"unshare"}, EPERM, {masked(0, CLONE_NEWUSER, CLONE_NEWUSER)});
  filter.refuse({"clone"}, EPERM, {masked(cloneFlags, CLONE_NEWUSER, CLONE_NEWUSER)});
  filter.refuse({"setns", "mount", "umount2", "pivot_root", "open_by_handle_at"}, EPERM);
  // The filter cannot see into these. Programs that are told they do not exist use older calls.
  filter.refuse({"clone3", "io_uring_setup", "io_uring_enter", "io_uring_register"}, ENOSYS);
  // The kernel's key rings hold the user's credentials; the rest is kernel attack surface.
  filter.refuse(
      {"keyctl", "add_key", "request_key", "bpf", "userfaultfd", "perf_event_open", "syslog"},
      EPERM);
  filter.refuse({"ioctl"}, EPERM, {intEquals(1, TIOCSTI)});
  filter.refuse({"ioctl"}, EPERM, {intEquals(1, TIOCLINUX)});
}

void refuseSockets(Filter& filter, const SyscallLimits& limits) {
  // Some families, such as vsock, reach past a network namespace.
  filter.refuse({"socket"}, EAFNOSUPPORT, {{0, SCMP_CMP_GT, AF_NETLINK, 0}});
  for (unsigned family = AF_UNIX; family <= AF_NETLINK; ++family) {
    const bool internet = family == AF_INET || family == AF_INET6 || family == AF_NETLINK;
    if (!internet && family != AF_UNIX) {
      filter.refuse({"socket"}, EAFNOSUPPORT, {{0, SCMP_CMP_EQ, family, 0}});
    } else if (internet ? limits.denyInternetSockets : limits.denyUnixSockets) {
      filter.refuse({"socket"}, EPERM, {{0, SCMP_CMP_EQ, family, 0}});
    }
  }
  filter.refuse({"socketpair"}, EAFNOSUPPORT, {{0, SCMP_CMP_NE, AF_UNIX, 0}});
  if (!limits.denyUnixSockets) return;
  // One of a datagram pair can still send to any address. A raw pair is a datagram pair.
  constexpr uint64_t typeMask = 0xf;
  filter.refuse({"socketpair"}, EPERM, {masked(1, typeMask, SOCK_DGRAM)});
  filter.refuse({"socketpair"}, EPERM, {masked(1, typeMask, SOCK_RAW)});
}

void refuseTruncation(Filter& filter) {
  filter.refuse({"truncate", "truncate64"}, EPERM);
  filter.refuse({"openat2"}, ENOSYS);
  for (const uint64_t mode : {uint64_t{O_RDONLY}, uint64_t{O_ACCMODE}}) {
    filter.refuse({"open"}, EPERM, {masked(1, O_ACCMODE | O_TRUNC, mode | O_TRUNC)});
    filter.refuse({"openat"}, EPERM, {masked(2, O_ACCMODE | O_TRUNC, mode | O_TRUNC)});
  }
}

}  // namespace

Fd compileFilter(const SyscallLimits& limits) {
  Filter filter;
  refuseEscapes(filter);
  refuseSockets(filter, limits);
  if (limits.denyTruncate) refuseTruncation(filter);
  if (limits.denyHostIpc) {
    filter.refuse({"shmget", "shmat", "shmctl", "semget", "semop", "semtimedop", "semctl", "msgget",
                   "msgsnd", "msgrcv", "msgctl", "mq_open", "mq_unlink"},
                  EPERM);
    filter.refuse({"prlimit64"}, EPERM, {{0, SCMP_CMP_NE, 0, 0}});
  }
  return filter.compile();
}

Fd compileNoticeFilter() {
  // libseccomp refuses the action on a kernel that lacks it.
  if (constexpr unsigned levelWithNotices = 5; seccomp_api_get() < levelWithNotices) return {};
  Filter filter;
  for (const NoticedCall& call : noticedCalls()) {
    if (call.meaning != NoticedCall::Flags::open) {
      filter.notify(call.number);
      continue;
    }
    for (const uint64_t flag :
         std::initializer_list<uint64_t>{O_WRONLY, O_RDWR, O_CREAT, O_TRUNC}) {
      filter.notify(call.number, {masked(call.flags, flag, flag)});
    }
  }
  return filter.compile();
}

}  // namespace lockstep::sandbox
