// Runs one command: closes the sandbox around it, passes on signals, says exactly how it ended, and
// leaves no descendant behind, even when Lockstep is killed. Under bubblewrap it is process 1.

#include <dirent.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

#ifndef LOCKSTEP_PORTABLE
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#endif

#include "sandbox/supervisor/wire.hpp"

namespace {

using namespace lockstep::sandbox::wire;

struct Request {
  const char* options;
  const char* cwd;
  char** argv;
};

bool send(int fd, Event event, int value) {
  const Report report{event, value};
  return ::write(fd, &report, sizeof report) == sizeof report;
}

void pause(long milliseconds) {
  const timespec length{0, milliseconds * 1'000'000};
  ::nanosleep(&length, nullptr);
}

#ifndef LOCKSTEP_PORTABLE

bool becomeGuardian() {
  ::prctl(PR_SET_NAME, "lockstep-guard");
  // Not dumpable, so that the command can neither trace this process nor open its descriptors.
  return ::prctl(PR_SET_DUMPABLE, 0) == 0 && ::prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;
}

bool dropPrivileges() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         ::syscall(SYS_capset, &header, none.data()) == 0;
}

/// Returns what seccomp(2) does.
long loadFilter(int file, unsigned long flags) {
  static std::array<sock_filter, BPF_MAXINSNS> instructions;
  const ssize_t size = ::pread(file, instructions.data(), sizeof instructions, 0);
  if (size <= 0) return -1;
  const sock_fprog program{
      static_cast<unsigned short>(static_cast<size_t>(size) / sizeof(sock_filter)),
      instructions.data()};
  return ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
}

bool sendDescriptor(Event event, int descriptor) {
  Report report{event, 0};
  iovec body{&report, sizeof report};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof descriptor)> control{};
  msghdr message{};
  message.msg_iov = &body;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  header->cmsg_len = CMSG_LEN(sizeof descriptor);
  std::memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
  return ::sendmsg(controlFd, &message, 0) == sizeof report;
}

/// The listener closes on exec, so the command never holds it.
bool startNotices() {
  // Since Linux 5.19, a signal need not interrupt a call that Lockstep has begun to look at.
  constexpr unsigned long waitKillable = 1UL << 5;
  long listener = loadFilter(noticeFilterFd, SECCOMP_FILTER_FLAG_NEW_LISTENER | waitKillable);
  if (listener < 0) listener = loadFilter(noticeFilterFd, SECCOMP_FILTER_FLAG_NEW_LISTENER);
  return listener < 0 || sendDescriptor(Event::listening, static_cast<int>(listener));
}

bool confine(const char* options) {
  const bool filtered = std::strchr(options, filterOption) != nullptr;
  const bool ruled = std::strchr(options, rulesetOption) != nullptr;
  const bool noticed = std::strchr(options, noticeOption) != nullptr;
  if (!filtered && !ruled) return true;
  return dropPrivileges() && (!ruled || ::syscall(SYS_landlock_restrict_self, rulesetFd, 0) == 0) &&
         (!filtered || loadFilter(filterFd, 0) == 0) && (!noticed || startNotices());
}

long parentOf(long pid) {
  std::array<char, 512> text{};
  std::snprintf(text.data(), text.size(), "/proc/%ld/stat", pid);
  const int file = ::open(text.data(), O_RDONLY);
  if (file < 0) return -1;
  const ssize_t size = ::read(file, text.data(), text.size() - 1);
  ::close(file);
  if (size <= 0) return -1;
  text[static_cast<size_t>(size)] = '\0';
  // "pid (name) S parent", where the name may hold anything.
  const char* nameEnd = std::strrchr(text.data(), ')');
  return nameEnd == nullptr ? -1 : std::strtol(nameEnd + std::strlen(") S"), nullptr, 10);
}

/// How many connections in this network have had no route, and how many datagrams no listener, as
/// when a name is looked up.
long deadEnds() {
  std::array<char, 4096> text{};
  const int file = ::open("/proc/net/snmp", O_RDONLY);
  if (file < 0) return 0;
  [[maybe_unused]] const ssize_t size = ::read(file, text.data(), text.size() - 1);
  ::close(file);
  // A protocol has a line of names, and then a line of counts.
  const auto count = [&](const char* protocol, int column) {
    char* at = std::strstr(text.data(), protocol);
    if (at != nullptr) at = std::strstr(at + 1, protocol);
    if (at == nullptr) return 0L;
    at += std::strlen(protocol);
    while (--column > 0) std::strtol(at, &at, 10);
    return std::strtol(at, nullptr, 10);
  };
  constexpr int outNoRoutes = 12;
  constexpr int noPorts = 2;
  return count("Ip:", outNoRoutes) + count("Udp:", noPorts);
}

/// Returns false if they cannot be found.
bool killChildren() {
  // Process 1 of a namespace reaches everything in it, and nothing else.
  if (::getpid() == 1) return ::kill(-1, SIGKILL) == 0 || errno == ESRCH;
  DIR* processes = ::opendir("/proc");
  if (processes == nullptr) return false;
  bool allowed = true;
  while (const dirent* entry = ::readdir(processes)) {
    const long pid = std::strtol(entry->d_name, nullptr, 10);
    if (pid <= 0 || parentOf(pid) != ::getpid()) continue;
    ::kill(-static_cast<pid_t>(pid), SIGKILL);
    allowed = ::kill(static_cast<pid_t>(pid), SIGKILL) == 0 && allowed;
  }
  ::closedir(processes);
  return allowed;
}

#else

bool becomeGuardian() { return true; }
bool confine(const char* /*options*/) { return true; }
long deadEnds() { return 0; }
bool killChildren() { return false; }

#endif

void keepOnlyPassedVariables(char** variables) {
  const size_t length = std::strlen(variablePrefix);
  char** kept = variables;
  for (char** entry = variables; *entry != nullptr; ++entry) {
    if (std::strncmp(*entry, variablePrefix, length) == 0) *kept++ = *entry + length;
  }
  *kept = nullptr;
}

/// A command gives way to the user's editor, for the processor and when memory runs out. Where one
/// of these fails, it runs all the same.
void yieldToTheUser() {
  constexpr int politeness = 5;
  ::setpriority(PRIO_PROCESS, 0, ::getpriority(PRIO_PROCESS, 0) + politeness);
#ifndef LOCKSTEP_PORTABLE
  // Or its own entries in /proc would belong to root. Executing the command does this anyway.
  ::prctl(PR_SET_DUMPABLE, 1);
  const auto set = [](const char* path, const char* value) {
    const int file = ::open(path, O_WRONLY);
    if (file < 0) return;
    [[maybe_unused]] const ssize_t written = ::write(file, value, std::strlen(value));
    ::close(file);
  };
  set("/proc/self/oom_score_adj", "1000");
  // Linux may share the processor between sessions first, and the command has one of its own.
  set("/proc/self/autogroup", "5");
#endif
}

/// Returns only if it fails.
Event becomeCommand(const Request& request) {
  sigset_t none;
  sigemptyset(&none);
  if (::setsid() < 0 || ::sigprocmask(SIG_SETMASK, &none, nullptr) != 0) return Event::cannotStart;
  yieldToTheUser();
  const bool terminal = std::strchr(request.options, terminalOption) != nullptr;
  if (terminal && ::ioctl(STDIN_FILENO, TIOCSCTTY, 0) != 0) return Event::cannotStart;
  if (!confine(request.options)) return Event::cannotConfine;
  if (::chdir(request.cwd) != 0) return Event::cannotEnter;
  ::execvp(request.argv[0], request.argv);
  return Event::cannotExecute;
}

/// Reports the outcome, and returns the command's id or -1.
pid_t start(const Request& request) {
  for (int fd = controlFd; fd <= noticeFilterFd; ++fd) ::fcntl(fd, F_SETFD, FD_CLOEXEC);
  std::array<int, 2> failure{};
  const bool ready = becomeGuardian() && ::pipe(failure.data()) == 0;
  const pid_t command = ready ? ::fork() : -1;
  if (command < 0) {
    send(controlFd, Event::cannotStart, errno);
    return -1;
  }
  if (command == 0) {
    for (const int end : failure) ::fcntl(end, F_SETFD, FD_CLOEXEC);
    const Event event = becomeCommand(request);
    send(failure[1], event, errno);
    ::_exit(EXIT_FAILURE);
  }
  ::close(failure[1]);
  Report report{Event::started, 0};
  const bool failed = ::read(failure[0], &report, sizeof report) != 0;
  send(controlFd, report.event, report.value);
  return failed ? -1 : command;
}

/// Reaps whatever has ended. Returns whether any child is left.
bool reapChildren() {
  pid_t ended = 0;
  while ((ended = ::waitpid(-1, nullptr, WNOHANG)) > 0) {
  }
  return ended == 0;
}

/// Gives the likes of `> >(tee log)` a moment to finish.
void awaitStragglers() {
  constexpr int rounds = 25;
  for (int round = 0; round < rounds && reapChildren(); ++round) pause(2);
}

/// Returns the command's wait status.
int supervise(pid_t command) {
  sigset_t whileWaiting;
  sigfillset(&whileWaiting);
  sigdelset(&whileWaiting, SIGCHLD);
  bool signalled = false;
  while (true) {
    int status = 0;
    while (const pid_t ended = ::waitpid(-1, &status, WNOHANG)) {
      if (ended != command && ended > 0) continue;
      if (!signalled) awaitStragglers();
      return status;
    }
    fd_set readable;
    FD_ZERO(&readable);
    FD_SET(controlFd, &readable);
    if (::pselect(controlFd + 1, &readable, nullptr, nullptr, nullptr, &whileWaiting) < 0 &&
        errno == EINTR) {
      continue;
    }
    unsigned char number = 0;
    if (::read(controlFd, &number, 1) != 1) number = SIGKILL;
    ::kill(-command, number);
    signalled = true;
    if (number != SIGKILL) continue;
    ::waitpid(command, &status, 0);
    return status;
  }
}

int holdNamespaces() {
  char ignored = 0;
  const bool released =
      send(controlFd, Event::holding, ::getpid()) && ::read(controlFd, &ignored, 1) >= 0;
  return released ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace

int main(int argc, char** argv, char** variables) {
  constexpr int programIndex = 3;
  if (argc <= programIndex) return holdNamespaces();

  sigset_t all;
  sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, nullptr);
  struct sigaction wake{};
  wake.sa_handler = [](int) {};
  ::sigaction(SIGCHLD, &wake, nullptr);

  keepOnlyPassedVariables(variables);
  // Only process 1 of a namespace can have a network of its own.
  const long earlierDeadEnds = ::getpid() == 1 ? deadEnds() : -1;
  const pid_t command = start({argv[1], argv[2], argv + programIndex});
  if (command < 0) return EXIT_FAILURE;
  const int status = supervise(command);

  ::kill(-command, SIGKILL);
  // Each death hands the orphans to this process, so a tree goes level by level.
  while (reapChildren() && killChildren()) pause(1);
  if (earlierDeadEnds >= 0 && deadEnds() > earlierDeadEnds) send(controlFd, Event::foundNoRoute, 0);
  return send(controlFd, Event::ended, status) ? EXIT_SUCCESS : EXIT_FAILURE;
}
