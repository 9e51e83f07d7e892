#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <thread>

#include "base/async/sync.hpp"
#include "base/failure.hpp"
#include "sandbox/child.hpp"
#include "sandbox/host.hpp"
#include "sandbox/outside.hpp"
#include "sandbox/spawn.hpp"
#include "sandbox/worker.hpp"

namespace lockstep::sandbox {
namespace {

constexpr int helperSocket = 3;

/// One request: the program's three streams; a pipe with its folder, a count, that many words and
/// its variables, each ended by NUL; and a socket. Each byte to that is a signal and its end kills
/// the program. What comes back on it is the wait status.
using Handed = std::array<int, 5>;

struct HandedMessage {
  char byte = 0;
  iovec part{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(Handed))> control{};
  msghdr header{.msg_iov = &part,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

std::pair<Fd, Fd> connectedSockets() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throwSystemError("Cannot make a socket");
  return {Fd(ends[0]), Fd(ends[1])};
}

Fd& wayOutside() {
  static Fd socket;
  return socket;
}

pid_t spawnHanded(const std::array<Fd, 5>& given) {
  std::string text = readAll(given[3].get(), "the command");
  SpawnPlan plan{.cwd = text.c_str(),
                 .descriptors = {given[0].get(), given[1].get(), given[2].get()}};
  const size_t start = text.find('\0') + 1;
  const auto words = std::strtoul(&text[start], nullptr, 10);
  for (size_t at = text.find('\0', start) + 1; at < text.size(); at = text.find('\0', at) + 1)
    (plan.argv.size() < words ? plan.argv : plan.environment).push_back(&text[at]);
  plan.argv.push_back(nullptr);
  plan.environment.push_back(nullptr);
  return spawn(plan);
}

/// On a thread of its own, which the program's life is tied to.
void superviseHanded(std::array<Fd, 5> given) {
  const Fd control = std::move(given[4]);
  pid_t pid = 0;
  try {
    pid = spawnHanded(given);
  } catch (const Failure& failure) {
    std::ignore = ::write(given[2].get(), failure.what(), std::strlen(failure.what()));
    return;
  }
  given = {};
  const Fd ended = watchExit(pid);
  std::array<pollfd, 2> watched = {{{control.get(), POLLIN, 0}, {ended.get(), POLLIN, 0}}};
  while (::poll(watched.data(), watched.size(), -1) > 0 && watched[1].revents == 0) {
    unsigned char number = 0;
    if (::read(control.get(), &number, 1) != 1) break;
    ::kill(-pid, number);
  }
  ::kill(-pid, SIGKILL);
  int status = 0;
  ::waitpid(pid, &status, 0);
  ::send(control.get(), &status, sizeof status, MSG_NOSIGNAL);
}

class OutsideProcess final : public Process {
 public:
  explicit OutsideProcess(const Command& command) {
    std::array<Pipe, 4> pipes = {Pipe::open(), Pipe::open(), Pipe::open(), Pipe::open()};
    auto [ours, theirs] = connectedSockets();
    const Handed handed = {pipes[0].read.get(), pipes[1].write.get(), pipes[2].write.get(),
                           pipes[3].read.get(), theirs.get()};
    HandedMessage message;
    cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
    *rights = {
        .cmsg_len = CMSG_LEN(sizeof handed), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), handed.data(), sizeof handed);
    if (::sendmsg(wayOutside().get(), &message.header, MSG_NOSIGNAL) < 0)
      throwSystemError("Cannot reach the draft's helper. Close the draft and open it again");
    pipes[3].read.reset();

    std::string text = command.cwd.native() + '\0' + std::to_string(command.argv.size()) + '\0';
    for (const std::string& word : command.argv) text.append(word).push_back('\0');
    for (const auto& [name, value] : command.environment)
      text.append(name).append("=").append(value).push_back('\0');
    writeAll(pipes[3].write.get(), text, "the command");
    streams_.input.emplace(std::move(pipes[0].write));
    streams_.output.emplace(std::move(pipes[1].read));
    streams_.errors.emplace(std::move(pipes[2].read));
    control_ = std::make_unique<async::Stream>(std::move(ours));
  }

  Streams& streams() override { return streams_; }

  void signal(int number) override {
    const auto byte = static_cast<unsigned char>(number);
    ::send(control_->fd(), &byte, 1, MSG_NOSIGNAL);
  }

  Task<Exit> wait(std::stop_token stop) override {
    constexpr int couldNotStart = 127;
    const async::Mutex::Guard alone = co_await waiting_.lock(stop);
    while (!exit_) {
      int status = 0;
      const ssize_t count = ::read(control_->fd(), &status, sizeof status);
      if (count >= 0) {
        exit_ = count > 0 ? Exit::fromWaitStatus(status) : Exit{couldNotStart};
      } else {
        co_await control_->readable(stop);
      }
    }
    co_return exit_.value_or(Exit());
  }

 private:
  Streams streams_;
  std::unique_ptr<async::Stream> control_;
  async::Mutex waiting_;
  std::optional<Exit> exit_;
};

}  // namespace

int runOutsideHelper() {
  while (true) {
    HandedMessage message;
    if (::recvmsg(helperSocket, &message.header, MSG_CMSG_CLOEXEC) <= 0) ::_exit(0);
    const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
    if (rights == nullptr || rights->cmsg_len != CMSG_LEN(sizeof(Handed))) ::_exit(1);
    Handed handed{};
    std::memcpy(handed.data(), CMSG_DATA(rights), sizeof handed);
    std::array<Fd, 5> given;
    for (size_t index = 0; index < given.size(); ++index) given[index].reset(handed[index]);
    std::thread(superviseHanded, std::move(given)).detach();
  }
}

void leaveHelperOutside() {
  auto [ours, theirs] = connectedSockets();
  const Command command{.argv = {ownProgram(), std::string(outsideOption)},
                        .output = Output::discarded};
  // Never destroyed, since that would need the loop. It is killed with this process.
  [[maybe_unused]] static const Child* const helper = new Child(command, {{theirs.get()}});
  wayOutside() = std::move(ours);
}

std::unique_ptr<Process> startOutsideOnHost(Command command) {
  command.pipeInput = true;
  command.output = Output::separate;
  if (!wayOutside()) return startOnHost(command);
  return std::make_unique<OutsideProcess>(command);
}

}  // namespace lockstep::sandbox
