#include "server/cli/exec.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "base/text.hpp"
#include "server/cli/context.hpp"
#include "server/commands/launcher.hpp"
#include "server/front/root_names.hpp"
#include "server/index/replacement.hpp"
#include "server/model/models.hpp"
#include "server/secrets/redactor.hpp"
#include "server/view/view.hpp"

namespace lockstep::cli {
namespace {

// As env(1) and container engines have them.
constexpr int cannotSetUp = 125;
constexpr int cannotExecute = 126;
constexpr int commandMissing = 127;

void tellExecUser(const std::string& message) {
  fmt::print(stderr, "lockstep: {}\n", printable(message));
}

/// The command writes to pipes, never to the user's terminal.
Task<> relayOutput(sandbox::Process& process, std::optional<async::Stream>& from, int to,
                   std::stop_token exited) {
  if (!from) co_return;
  std::vector<char> buffer(size_t{64} << 10);
  // After the exit, no more than the largest pipe holds.
  for (int lateReads = 16; lateReads > 0; lateReads -= exited.stop_requested() ? 1 : 0) {
    const ssize_t count = ::read(from->fd(), buffer.data(), buffer.size());
    if (count == 0 || (count < 0 && exited.stop_requested())) break;
    try {
      if (count < 0) co_await from->readable(exited);
      if (count < 0) continue;
      co_await async::offload(
          [&] { writeAll(to, {buffer.data(), static_cast<size_t>(count)}, "the output"); });
    } catch (const Cancelled&) {
      continue;
    } catch (const Failure&) {
      process.signal(SIGPIPE);
      from.reset();
      break;
    }
  }
}

Task<> killIfUnmasked(sandbox::Process& process, std::vector<index::SensitivePath> masks,
                      std::stop_token exited) {
  if (masks.empty()) co_return;
  const Path replaced = co_await index::awaitReplacement(std::move(masks), std::move(exited));
  process.signal(SIGKILL);
  tellExecUser(replaced.string() + " was replaced, and would no longer have been hidden.");
}

Task<int> runToExit(commands::Launcher& launcher, commands::OpenBox& box,
                    commands::NetworkGrant& network, const std::vector<std::string>& words) {
  const commands::Status status = co_await launcher.require(std::stop_token());
  if (status.warning || status.gap) tellExecUser(status.warning.value_or(status.gap.value_or("")));
  const commands::LaunchRequest request;
  launcher.requireSupported(request.permissions);
  edits::Writer& writer = launcher.services().files.writer;
  writer.onNote = [](const edits::WriteNote& note) { tellExecUser(note.message); };
  co_await writer.recover();
  commands::LaunchPlan plan = co_await launcher.plan(request, std::stop_token());

  sandbox::Command command;
  command.argv = words;
  command.environment = std::move(plan.environment);
  command.cwd = plan.policy.roots.front();
  command.output = sandbox::Output::separate;
  box = launcher.openBox(tellExecUser);
  const auto wants = launcher.relayed(request.permissions);
  const auto observer = commands::NetworkGrant::reportRefusals(words.front());
  if (!wants.empty()) co_await box.box->prepareNetwork(plan.policy, command, std::stop_token());
  co_await network.open(*box.box, wants, command.environment, observer, std::stop_token());
  const std::unique_ptr<sandbox::Process> process =
      co_await box.box->launch(plan.policy, std::move(command), std::stop_token());

  const async::SignalWatch forward({SIGINT, SIGTERM, SIGHUP, SIGQUIT},
                                   [&](int number) { process->signal(number); });
  std::stop_source exited;
  async::TaskGroup helpers;
  sandbox::Streams& streams = process->streams();
  helpers.spawn(relayOutput(*process, streams.output, STDOUT_FILENO, exited.get_token()));
  helpers.spawn(relayOutput(*process, streams.errors, STDERR_FILENO, exited.get_token()));
  helpers.spawn(killIfUnmasked(*process, plan.masks, exited.get_token()));
  const sandbox::Exit exit = co_await process->wait(std::stop_token());
  exited.request_stop();
  co_await helpers.join();
  co_return exit.code;
}

Task<int> execInSandbox(Context context, std::vector<std::string> words) {
  const std::vector<Path> roots = front::namesOfRoot(context.root);
  secrets::Redactor redactor;
  view::Shared shared{context.settings, context.paths, redactor,
                      model::keyVariables(context.settings)};
  view::View view(shared, roots);
  commands::Launcher& launcher = view.commands.launcher();
  commands::OpenBox box;
  commands::NetworkGrant network(launcher.hostPortRelays());

  int code = cannotSetUp;
  try {
    code = co_await runToExit(launcher, box, network, words);
  } catch (const Failure& failure) {
    tellExecUser(fmt::format("{}: {}", faultName(failure.fault()), failure.what()));
    if (box.box && failure.fault() == Fault::notFound) code = commandMissing;
    if (box.box && failure.fault() == Fault::denied) code = cannotExecute;
  }
  co_await network.close();
  co_await box.close();
  co_await view.shutdown();
  co_return code;
}

}  // namespace

int runExec(const std::vector<std::string>& command) {
  return async::run(execInSandbox(Context::load(), command));
}

}  // namespace lockstep::cli
