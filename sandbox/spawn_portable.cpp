#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "base/failure.hpp"
#include "sandbox/spawn.hpp"

namespace lockstep::sandbox {
namespace {

/// Runs between fork and exec, so it only makes async-signal-safe calls. The error number goes to
/// `report`, which closes if all is well.
[[noreturn]] void becomeProgram(SpawnPlan& plan, int report, int descriptorLimit) {
  const int count = static_cast<int>(plan.descriptors.size());
  report = ::fcntl(report, F_DUPFD_CLOEXEC, count);
  bool ready = ::setsid() >= 0 && ::chdir(plan.cwd) == 0;
  // First out of the way, since one may sit where another belongs.
  for (int& source : plan.descriptors) source = ::fcntl(source, F_DUPFD, count);
  for (int index = 0; ready && index < count; ++index) {
    ready = ::dup2(plan.descriptors[static_cast<size_t>(index)], index) >= 0;
  }
  if (ready) {
    for (int fd = count; fd < descriptorLimit; ++fd) {
      if (fd != report) ::close(fd);
    }
    for (int number = 1; number < NSIG; ++number) ::signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
    ::execve(plan.argv.front(), plan.argv.data(), plan.environment.data());
  }
  const int error = errno;
  ::_exit(::write(report, &error, sizeof error) < 0 ? 2 : 1);
}

}  // namespace

pid_t spawn(SpawnPlan& plan) {
  constexpr long mostDescriptors = 1L << 16;
  const long limit = ::sysconf(_SC_OPEN_MAX);
  const int descriptorLimit =
      static_cast<int>(limit < 0 ? mostDescriptors : std::min(limit, mostDescriptors));
  Pipe report = Pipe::open();

  // One of the server's handlers must never run in the child.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t pid = ::fork();
  if (pid == 0) becomeProgram(plan, report.write.get(), descriptorLimit);
  int error = errno;
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (pid < 0) throwSystemError("Cannot start a process", error);

  report.write.reset();
  const std::string reported = readAll(report.read.get(), "a new process's report");
  if (reported.size() != sizeof error) return pid;
  std::memcpy(&error, reported.data(), sizeof error);
  ::waitpid(pid, nullptr, 0);
  throwSpawnError(plan.argv.front(), error);
}

Fd watchExit(pid_t /*pid*/) { return {}; }

}  // namespace lockstep::sandbox
