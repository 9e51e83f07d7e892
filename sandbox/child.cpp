#include "sandbox/child.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <list>

#include "base/failure.hpp"
#include "sandbox/pseudo_terminal.hpp"
#include "sandbox/spawn.hpp"

namespace lockstep::sandbox {
namespace {

std::vector<char*> pointersTo(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) {
    if (word.find('\0') != std::string::npos) {
      throw Failure(Fault::invalidArguments, "A command cannot contain a NUL character.");
    }
    pointers.push_back(word.data());
  }
  pointers.push_back(nullptr);
  return pointers;
}

/// Leaves the process unreaped, so that its id, which is also its group's, cannot be reused.
std::optional<Exit> peekExit(pid_t pid) {
  siginfo_t info{};
  if (::waitid(P_PID, static_cast<id_t>(pid), &info, WEXITED | WNOHANG | WNOWAIT) != 0) {
    throwSystemError("Cannot wait for a process");
  }
  if (info.si_pid == 0) return std::nullopt;
  if (info.si_code == CLD_EXITED) return Exit{info.si_status, std::nullopt};
  return Exit{signalExitBase + info.si_status, info.si_status};
}

Task<Exit> awaitExit(pid_t pid, std::optional<async::Stream>& ended, std::stop_token stop) {
  constexpr std::chrono::milliseconds longestPause(50);
  std::chrono::milliseconds pause(1);
  while (true) {
    if (const auto exit = peekExit(pid)) co_return *exit;
    if (ended) {
      co_await ended->readable(stop);
    } else {
      co_await async::sleep(pause, stop);
      pause = std::min(pause * 2, longestPause);
    }
  }
}

Task<> reapWhenEnded(pid_t pid, std::optional<async::Stream> ended) {
  // The program may end first. This points into the frame for good, so that is not taken for a
  // leak.
  static auto& dying = *new std::list<const void*>;
  const auto entry = dying.insert(dying.end(), &ended);
  co_await awaitExit(pid, ended, std::stop_token());
  dying.erase(entry);
  ::waitpid(pid, nullptr, 0);
}

/// Keeps our end in `ours`, and returns the child's.
Fd connectPipe(std::optional<async::Stream>& ours, bool childReads) {
  Pipe pipe = Pipe::open();
  ours.emplace(std::move(childReads ? pipe.write : pipe.read));
  return std::move(childReads ? pipe.read : pipe.write);
}

/// Returns the child's input, output and errors, where it has them. A terminal is its output.
std::array<Fd, 3> connectStreams(const Command& command, Streams& ours) {
  if (command.terminal) {
    PseudoTerminal terminal = PseudoTerminal::open();
    ours.input.emplace(std::move(terminal.input));
    ours.output.emplace(std::move(terminal.output));
    return {Fd(), std::move(terminal.device), Fd()};
  }
  return {command.pipeInput ? connectPipe(ours.input, true) : Fd(),
          command.output == Output::discarded ? Fd() : connectPipe(ours.output, false),
          command.output == Output::separate ? connectPipe(ours.errors, false) : Fd()};
}

}  // namespace

Child::Child(const Command& command, const ChildSetup& setup) {
  if (command.argv.empty() || !command.argv.front().starts_with('/')) {
    throw Failure(Fault::invalidArguments, "A helper must be named by its absolute path.");
  }
  const Fd nothing = openFile("/dev/null", O_RDWR);
  const auto [input, output, errors] = connectStreams(command, streams_);

  SpawnPlan plan;
  plan.descriptors.push_back(input ? input.get() : nothing.get());
  plan.descriptors.push_back(output ? output.get() : nothing.get());
  plan.descriptors.push_back(errors ? errors.get() : plan.descriptors.back());
  if (command.terminal) plan.descriptors.front() = output.get();
  plan.descriptors.insert(plan.descriptors.end(), setup.descriptors.begin(),
                          setup.descriptors.end());

  std::vector<std::string> words = command.argv;
  std::vector<std::string> variables;
  variables.reserve(command.environment.size());
  for (const auto& [name, value] : command.environment) {
    variables.emplace_back(name).append("=").append(value);
  }
  plan.argv = pointersTo(words);
  plan.environment = pointersTo(variables);
  plan.cwd = command.cwd.c_str();
  plan.namespaces = setup.namespaces;
  plan.controlGroup = command.controlGroup;
  plan.killWithServer = setup.killWithServer;

  pid_ = spawn(plan);
  if (Fd ended = watchExit(pid_)) ended_.emplace(std::move(ended));
}

Child::~Child() {
  if (!spared_) ::kill(-pid_, SIGKILL);
  if (::waitpid(pid_, nullptr, WNOHANG) == 0) async::detach(reapWhenEnded(pid_, std::move(ended_)));
}

void Child::signal(int number) { ::kill(-pid_, number); }

Task<Exit> Child::wait(std::stop_token stop) {
  if (!exit_) exit_ = co_await awaitExit(pid_, ended_, std::move(stop));
  co_return *exit_;
}

}  // namespace lockstep::sandbox
