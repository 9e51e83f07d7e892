#include "sandbox/docker/exec.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <csignal>

#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "sandbox/docker/scripts.hpp"

namespace lockstep::sandbox::docker {
namespace {

constexpr std::chrono::seconds launchLimit(60);

bool isShellName(std::string_view name) {
  constexpr std::string_view allowed =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789";
  return !name.empty() && name.find_first_not_of(allowed) == std::string_view::npos &&
         (name.front() < '0' || name.front() > '9');
}

/// One line of shell, for `scripts::starter`.
std::string exportLine(const Environment& environment) {
  std::string line;
  for (const auto& [name, value] : environment) {
    if (!isShellName(name)) continue;
    // With `command`, a name that the shell keeps for itself is not fatal.
    line += fmt::format("command export {}='", name);
    for (const char byte : value) {
      if (byte == '\'') {
        line += R"('\'')";
      } else if (byte == '\n') {
        line += R"('"$lockstep_newline"')";
      } else {
        line += byte;
      }
    }
    line += "';";
  }
  return line + '\n';
}

std::string redirectionLine(const Command& command) {
  // Joined inside, since the engine does not keep the order between two streams.
  return fmt::format("exec{}{}\n", command.pipeInput ? "" : " </dev/null",
                     command.output == Output::joined ? " 2>&1" : "");
}

/// The engine's client for one command. Ending the client would leave the command running, so
/// signals go through the keeper.
struct Execution {
  std::shared_ptr<Container> container;
  std::unique_ptr<Child> client;
  int id = 0;
  Streams streams;
  std::set<int> signalsSent;
  /// From then on, output that nobody reads is dropped.
  std::stop_source killed;
  async::Timer lastResort;
  bool clientEnded = false;
  std::optional<Exit> exit;
  async::Condition ended;
};

Task<> passOutput(async::Stream& from, std::optional<async::Stream> to, Translation outward,
                  std::stop_token killed) {
  std::vector<char> buffer(size_t{64} << 10);
  for (size_t count = 1; count > 0;) {
    count = co_await from.readSome(buffer);
    const std::string text = count > 0 ? outward.feed({buffer.data(), count}) : outward.finish();
    try {
      if (to && !text.empty()) co_await to->writeAll(text, killed);
    } catch (const Failure&) {
      to.reset();
    }
  }
}

std::optional<async::Stream> pipeTo(std::optional<async::Stream>& reader, bool wanted) {
  if (!wanted) return std::nullopt;
  Pipe pipe = Pipe::open();
  reader.emplace(std::move(pipe.read));
  return async::Stream(std::move(pipe.write));
}

Task<> follow(std::shared_ptr<Execution> run, Output output, Translation outward) {
  Streams& client = run->client->streams();
  async::TaskGroup passing;
  passing.spawn(passOutput(client.output.value(),
                           pipeTo(run->streams.output, output != Output::discarded), outward,
                           run->killed.get_token()));
  passing.spawn(passOutput(client.errors.value(),
                           pipeTo(run->streams.errors, output == Output::separate), outward,
                           run->killed.get_token()));
  Exit exit = co_await run->client->wait(std::stop_token());
  run->clientEnded = true;
  run->lastResort.cancel();
  const bool lives = co_await run->container->sweepAfter(run->id);
  co_await passing.join();
  // An engine gives a signal as a shell does, which a command could also exit with.
  if (run->signalsSent.contains(exit.code - signalExitBase))
    exit.signal = exit.code - signalExitBase;
  run->exit = lives || exit.code == 0 ? exit : Exit{signalExitBase + SIGKILL, SIGKILL};
  run->ended.notify();
}

Task<> endWithContainer(std::shared_ptr<Execution> run) {
  co_await run->container->remove();
  run->client->signal(SIGKILL);
}

class ContainerProcess final : public Process {
 public:
  explicit ContainerProcess(std::shared_ptr<Execution> run) : run_(std::move(run)) {}
  ~ContainerProcess() override {
    send(SIGKILL);
    run_->streams = {};
  }

  Streams& streams() override { return run_->streams; }
  void signal(int number) override { send(number); }

  Task<Exit> wait(std::stop_token stop) override {
    while (!run_->exit) co_await run_->ended.wait(stop);
    co_return run_->exit.value();
  }

 private:
  void send(int number) {
    if (number == SIGKILL) run_->killed.request_stop();
    if (run_->clientEnded) return;
    run_->container->signal(run_->id, number);
    if (!run_->signalsSent.insert(number).second || number != SIGKILL) return;
    // A command can stop the keeper, which runs as the same user.
    run_->lastResort.start(std::chrono::seconds(10), [weak = std::weak_ptr(run_)] {
      if (auto run = weak.lock()) async::detach(endWithContainer(std::move(run)));
    });
  }

  std::shared_ptr<Execution> run_;
};

/// Returns the command's id.
Task<int> greetStarter(Child& client, const Command& command, std::stop_token stop) {
  const async::Deadline deadline(stop, launchLimit);
  const std::string variables = exportLine(command.environment);
  std::optional<std::string> report;
  try {
    co_await client.streams().input.value().writeAll(variables, deadline.token());
    report = co_await readLine(client.streams().output.value(), deadline.token());
  } catch (const Failure&) {
    async::throwIfCancelled(stop);
  }
  if (report == "no-folder") {
    throw Failure(Fault::notFound,
                  fmt::format("Cannot enter {} in the container.", command.cwd.native()));
  }
  if (report == "no-program") {
    throw Failure(Fault::notFound,
                  fmt::format("The container's image has no {}.", command.argv.front()));
  }
  const std::string said = report.value_or("");
  constexpr std::string_view ready = "ready ";
  int id = 0;
  if (said.starts_with(ready)) {
    std::from_chars(said.data() + ready.size(), said.data() + said.size(), id);
  }
  if (id > 1) co_return id;
  const Captured last = co_await capture(client, std::chrono::seconds(2), stop);
  throw Failure(Fault::sandboxUnavailable, "Cannot start a command in the container: " +
                                               complaintIn(said + '\n' + last.errors));
}

}  // namespace

Task<std::unique_ptr<Process>> execIn(std::shared_ptr<Container> container, Exec exec,
                                      std::stop_token stop) {
  const Command& command = exec.command;
  if (command.argv.empty()) throw Failure(Fault::invalidArguments, "There is no command to run.");
  Words words = {"exec", "--interactive", "--detach-keys="};
  if (exec.asRoot) words.emplace_back("--user=0:0");
  words.insert(words.end(),
               {container->name(), "/bin/sh", "-c", scripts::starter, "sh", command.cwd.native()});
  words.insert(words.end(), command.argv.begin(), command.argv.end());

  const auto run = std::make_shared<Execution>();
  run->container = container;
  std::optional<int> started;
  co_await container->beginLaunch(stop);
  const ScopeExit launched([&] { container->endLaunch(started); });
  run->client = container->engine().attach(words, Output::separate);
  run->id = co_await greetStarter(*run->client, command, stop);

  std::optional<async::Stream>& input = run->client->streams().input;
  const std::string go = redirectionLine(command);
  co_await input.value().writeAll(go);
  started = run->id;
  if (command.pipeInput) run->streams.input.swap(input);
  input.reset();
  async::detach(follow(run, command.output, std::move(exec.outward)));
  co_return std::make_unique<ContainerProcess>(run);
}

}  // namespace lockstep::sandbox::docker
