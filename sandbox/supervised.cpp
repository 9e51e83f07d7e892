#include "sandbox/supervised.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "sandbox/child.hpp"
#include "sandbox/host.hpp"
#include "sandbox/linux_calls.hpp"
#include "sandbox/notices/listener.hpp"
#include "sandbox/private_folder.hpp"
#include "sandbox/supervisor/wire.hpp"

namespace lockstep::embedded {
std::string_view supervisorImage();
}

namespace lockstep::sandbox {
namespace {

constexpr std::chrono::seconds setupLimit(20);

Pipe openSocketPair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) {
    throwSystemError("Cannot make a socket pair");
  }
  for (const int end : ends) ::fcntl(end, F_SETFD, FD_CLOEXEC);
  return {Fd(ends[0]), Fd(ends[1])};
}

ChildSetup childSetupFor(const Supervision& supervision, int control, int image) {
  // A descriptor that is not used still holds its place.
  const auto orUnused = [image](int fd) { return fd >= 0 ? fd : image; };
  ChildSetup setup;
  setup.descriptors = {control, image, orUnused(supervision.filter), orUnused(supervision.ruleset),
                       orUnused(supervision.noticeFilter)};
  setup.descriptors.insert(setup.descriptors.end(), supervision.wrapperDescriptors.begin(),
                           supervision.wrapperDescriptors.end());
  setup.namespaces = supervision.namespaces;
  setup.killWithServer = supervision.wrapperOwnsProcesses;
  return setup;
}

/// As `read`, and also takes a descriptor that comes with the report.
ssize_t receiveReport(int socket, wire::Report& report, Fd& attached) {
  iovec body{&report, sizeof report};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{};
  message.msg_iov = &body;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  const ssize_t count = ::recvmsg(socket, &message, 0);
  if (const cmsghdr* header = count > 0 ? CMSG_FIRSTHDR(&message) : nullptr) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
    ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    attached.reset(descriptor);
  }
  return count;
}

class SupervisedProcess final : public Process {
 public:
  SupervisedProcess(const Command& command, const Supervision& supervision, int image,
                    Pipe ends = openSocketPair())
      : child_(command, childSetupFor(supervision, ends.write.get(), image)),
        control_(std::move(ends.read)) {
    // Killing a supervisor would orphan its command. It cleans up when `control_` closes.
    if (!supervision.wrapperOwnsProcesses) child_.spare();
  }

  Streams& streams() override { return child_.streams(); }

  void signal(int number) override {
    const auto byte = static_cast<unsigned char>(number);
    if (exit_ || ::send(control_.fd(), &byte, 1, MSG_NOSIGNAL) != 1) return;
    if (number != SIGKILL || lastResort_.pending()) return;
    // Where the command can signal its supervisor, it may have stopped it.
    child_.signal(SIGCONT);
    lastResort_.start(std::chrono::seconds(5), [this] { child_.signal(SIGKILL); });
  }

  Task<Exit> wait(std::stop_token stop) override {
    const std::optional<wire::Report> report = co_await nextReport(stop);
    if (report) {
      exit_ = Exit::fromWaitStatus(report->value);
      exit_->foundNoRoute = foundNoRoute_;
    }
    if (!exit_) exit_ = co_await child_.wait(stop);
    if (listener_) co_await listener_->close(stop);
    co_return *exit_;
  }

  /// Call it once the command has started. Until then, its first change to a file waits.
  void passNoticesTo(std::shared_ptr<NoticeObserver> observer) {
    if (notices_) {
      listener_.emplace(std::move(notices_), std::move(observer));
    } else {
      observer->before({.kind = FileNotice::Kind::unknown});
    }
  }

  /// The supervisor's first report. Throws if the wrapper gave up, or hangs.
  Task<wire::Report> awaitSetup(std::stop_token stop) {
    const async::Deadline deadline(stop, setupLimit);
    try {
      const std::optional<wire::Report> report = co_await nextReport(deadline.token());
      if (report) co_return *report;
    } catch (const Cancelled&) {
      if (!deadline.expired()) throw;
      throw Failure(Fault::sandboxUnavailable, "Setting up the sandbox took too long.");
    }
    const Captured last = co_await capture(child_, std::chrono::seconds(2), stop);
    const std::string said = last.errors + last.output;
    throw Failure(Fault::sandboxUnavailable,
                  fmt::format("The sandbox could not be set up: {}",
                              trim(said).empty()
                                  ? fmt::format("its helper ended with status {}", last.exit.code)
                                  : firstLine(toValidUtf8(trim(said)), 400)));
  }

 private:
  /// Nothing once the supervisor has gone, or another waiter has seen the end.
  Task<std::optional<wire::Report>> nextReport(std::stop_token stop) {
    while (!exit_) {
      wire::Report report{};
      const ssize_t count = receiveReport(control_.fd(), report, notices_);
      if (count == sizeof report && report.event == wire::Event::listening) continue;
      if (count == sizeof report && report.event == wire::Event::foundNoRoute) {
        foundNoRoute_ = true;
        continue;
      }
      if (count == sizeof report) co_return report;
      if (count >= 0 || (errno != EAGAIN && errno != EINTR)) break;
      co_await control_.readable(stop);
    }
    co_return std::nullopt;
  }

  Child child_;
  async::Stream control_;
  async::Timer lastResort_;
  std::optional<Exit> exit_;
  bool foundNoRoute_ = false;
  Fd notices_;
  std::optional<NoticeListener> listener_;
};

bool sendsNotices(const Command& command, const Supervision& supervision) {
  return command.observer && supervision.noticeFilter >= 0;
}

Command underSupervisor(const Command& command, const Supervision& supervision,
                        const Path& supervisor) {
  std::string options = "-";
  if (command.terminal) options += wire::terminalOption;
  if (supervision.filter >= 0) options += wire::filterOption;
  if (supervision.ruleset >= 0) options += wire::rulesetOption;
  if (sendsNotices(command, supervision)) options += wire::noticeOption;

  Command outer;
  outer.pipeInput = command.pipeInput;
  outer.output = command.output;
  outer.controlGroup = command.controlGroup;
  outer.terminal = command.terminal;
  outer.argv = supervision.wrapper;
  outer.argv.insert(outer.argv.end(), {supervisor.native(), options, command.cwd.native()});
  outer.argv.insert(outer.argv.end(), command.argv.begin(), command.argv.end());
  for (const auto& [name, value] : command.environment) {
    outer.environment.emplace(wire::variablePrefix + name, value);
  }
  return outer;
}

[[noreturn]] void throwNotStarted(const wire::Report& report, const Command& command) {
  const char* why = std::strerror(report.value);
  if (report.event == wire::Event::cannotEnter) {
    throw Failure(Fault::notFound,
                  fmt::format("Cannot enter {} in the sandbox: {}.", command.cwd.native(), why));
  }
  if (report.event == wire::Event::cannotExecute) {
    throw Failure(report.value == ENOENT ? Fault::notFound : Fault::denied,
                  fmt::format("Cannot run {} in the sandbox: {}.", command.argv.front(), why));
  }
  throw Failure(Fault::sandboxUnavailable,
                fmt::format("The sandbox could not be set up: {}.", why));
}

/// Listens for the one write of a trial command.
struct TrialObserver final : NoticeObserver {
  int before(const FileNotice& notice) override {
    heard = heard || notice.path == "/dev/null";
    return 0;
  }

  bool heard = false;
};

}  // namespace

Supervisor::Supervisor(const Path& storage) {
#ifndef LOCKSTEP_PORTABLE
  image_ = memoryFile("lockstep-supervisor", embedded::supervisorImage(), true);
#endif
  if (!image_) {
    path_ = storage / "supervisor";
    writePrivateFile(path_, embedded::supervisorImage(), Durability::cached);
    if (::chmod(path_.c_str(), S_IRUSR | S_IXUSR) != 0) throwSystemError("Cannot store a helper");
    image_ = openFile(path_, O_RDONLY);
  }
#ifndef LOCKSTEP_PORTABLE
  // By descriptor, since the file is not in the sandbox's view.
  path_ = fmt::format("/proc/self/fd/{}", wire::imageFd);
#endif
}

Task<std::unique_ptr<Process>> Supervisor::launch(const Supervision& supervision, Command command,
                                                  std::stop_token stop) const {
  if (command.argv.empty()) throw Failure(Fault::invalidArguments, "There is no command to run.");
  async::throwIfCancelled(stop);
  std::unique_ptr<SupervisedProcess> process;
  try {
    process = std::make_unique<SupervisedProcess>(underSupervisor(command, supervision, path_),
                                                  supervision, image_.get());
  } catch (const Failure& failure) {
    if (failure.fault() == Fault::tooLarge || failure.fault() == Fault::invalidArguments) throw;
    throw Failure(Fault::sandboxUnavailable,
                  fmt::format("The sandbox could not be set up: {}", failure.what()));
  }
  const wire::Report report = co_await process->awaitSetup(std::move(stop));
  if (report.event != wire::Event::started) throwNotStarted(report, command);
  if (sendsNotices(command, supervision)) process->passNoticesTo(std::move(command.observer));
  co_return process;
}

Task<std::vector<Fd>> Supervisor::hold(const Supervision& supervision,
                                       const std::vector<Path>& entries,
                                       std::stop_token stop) const {
  Command holder;
  holder.argv = supervision.wrapper;
  holder.argv.push_back(path_);
  SupervisedProcess process(holder, supervision, image_.get());
  const wire::Report report = co_await process.awaitSetup(std::move(stop));
  std::vector<Fd> opened;
  opened.reserve(entries.size());
  for (const Path& entry : entries) {
    opened.push_back(openFile(fmt::format("/proc/{}", report.value) / entry, O_RDONLY));
  }
  co_return opened;
}

std::vector<std::string> findShell(const Host& host) {
  for (const char* name : {"bash", "sh", "/bin/sh"}) {
    const std::optional<Path> shell = findHostProgram(name, host.untrusted);
    // The folder's real path is the one in the sandbox's view; the name may select a mode.
    if (shell) return {std::filesystem::canonical(shell->parent_path()) / shell->filename(), "-c"};
  }
  throw Failure(Fault::sandboxUnavailable, "Neither bash nor sh is on PATH.");
}

Task<bool> tryLaunch(Backend& backend, const Policy& policy, const BoxOptions& options,
                     std::stop_token stop) {
  // Not 0 or 1, which a helper that ran nothing might give.
  constexpr int expectedCode = 42;
  const std::unique_ptr<Box> box = backend.open(options);
  Command command;
  command.argv = box->shell();
  command.argv.push_back(fmt::format("true > /dev/../dev/null; exit {}", expectedCode));
  const auto observer = std::make_shared<TrialObserver>();
  command.observer = observer;
  command.cwd = policy.roots.empty() ? Path("/") : policy.roots.front();
  const std::unique_ptr<Process> process = co_await box->launch(policy, command, stop);
  const Captured result = co_await capture(*process, setupLimit, stop);
  co_await box->close();
  if (result.exit.code == expectedCode) co_return observer->heard;
  throw Failure(Fault::sandboxUnavailable,
                fmt::format("The shell does not work in the sandbox (status {}): {}",
                            result.exit.code, firstLine(toValidUtf8(result.output), 400)));
}

std::vector<Region> regionsWithoutMounts(const Policy& policy, const Host& host,
                                         const BoxOptions& options) {
  std::vector<Region> own = SystemFolders::get().regions(policy);
  if (SystemFolders::get().contain(host.home)) own.push_back({Region::Kind::hidden, host.home});
  for (const Path& folder : {options.home, options.temporary}) {
    own.push_back({Region::Kind::writable, folder});
  }
  return layOut(policy, std::move(own));
}

void redirectFolders(Environment& environment, const Policy& policy, const Host& host,
                     const BoxOptions& options) {
  environment["HOME"] = options.home;
  environment["TMPDIR"] = options.temporary;
  // Where zsh puts here-documents.
  environment["TMPPREFIX"] = options.temporary / "zsh";
  for (const Path& toolchain : policy.toolchains) {
    if (toolchain == host.home || !isWithin(toolchain, host.home)) continue;
    linkBeneath(options.home, toolchain.lexically_relative(host.home), toolchain);
  }
}

}  // namespace lockstep::sandbox
