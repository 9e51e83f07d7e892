#include "server/api/draft_process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <iostream>

#include "base/async/scope.hpp"
#include "base/digest.hpp"
#include "base/text.hpp"
#include "sandbox/host.hpp"
#include "sandbox/outside.hpp"
#include "sandbox/worker.hpp"
#include "server/api/methods.hpp"
#include "server/commands/launcher.hpp"
#include "server/config/load.hpp"
#include "server/drafts/layer.hpp"
#include "server/drafts/record.hpp"
#include "server/policy/allowance.hpp"

namespace lockstep::api {
namespace {

/// The starter and the process each send one line.
Task<std::string> readPipeLine(async::Stream& stream, std::stop_token stop) {
  std::string line;
  std::array<char, 4096> buffer{};
  while (!line.ends_with('\n')) {
    const size_t count = co_await stream.readSome(buffer, stop);
    if (count == 0) break;
    line.append(buffer.data(), count);
  }
  co_return line;
}

/// Beneath a draft that another draft has started lies that one's view, and not the user's files.
void linkRealRoot(const config::Paths& paths, drafts::Layer& layer, const Json& start) {
  const std::string& outer = start["within"].text();
  const Path link = config::realRootLink(paths.draft);
  std::filesystem::remove(link);
  create_symlink(outer.empty() ? layer.underlay().beneath
                               : config::realRootLink(drafts::folderOf(paths.sessions() / outer)),
                 link);
}

/// The first window's.
config::Settings settingsOfDraft(const config::Paths& paths, const Path& root, const Json& start) {
  config::Settings settings = config::loadSettings(paths, root, start["editorOptions"]);
  for (const Json& permission : start["allowances"].items())
    policy::allowForRun(settings, paths, root, permission.text());
  return settings;
}

bool isGone(const Path& draftFolder) {
  try {
    return drafts::Record::read(draftFolder).discarded();
  } catch (const Failure&) {
    return true;
  }
}

/// Nobody reads the pipe after this.
void answerStarter(const Fd& pipe, const Json& answer) {
  const std::string line = answer.dump() + "\n";
  // A starter that has gone is noticed by its other pipe.
  std::ignore = ::write(pipe.get(), line.data(), line.size());
}

Task<> holdUntilLeft(Host& host, std::optional<Options> options, async::Stream& input,
                     const Fd& output, std::stop_token stop) {
  co_await host.openHeldDraft(std::move(options));
  answerStarter(output, Json::object());
  // The input ends once the starter has attached, or has gone.
  co_await readPipeLine(input, stop);
  co_await host.untilDraftIsLeft(stop);
}

Task<> serveDraft(const config::Paths& paths, const drafts::Record& record,
                  session::HeldDraft draft, const Json& start, const Fd& output) {
  std::stop_source interrupted;
  const std::vector<int> watched = {SIGINT, SIGTERM, SIGHUP, SIGCONT};
  const async::SignalWatch signals(watched, [&](int signal) {
    // Whoever discarded it while it was suspended may have stopped asking it to end.
    if (signal != SIGCONT || isGone(paths.draft)) interrupted.request_stop();
  });
  async::Stream input(Fd::duplicate(STDIN_FILENO));
  std::optional<Options> options;
  if (start.contains("options")) options = decodeOptions(JsonReader(start["options"]));
  linkRealRoot(paths, *draft.layer, start);
  Host host(paths, settingsOfDraft(paths, record.roots.front(), start), record.roots,
            std::move(draft));
  co_await async::finally(
      holdUntilLeft(host, std::move(options), input, output, interrupted.get_token()),
      host.shutdown());
}

}  // namespace

DraftProcess::DraftProcess(session::Project& project, const std::string& sessionId)
    : project_(project) {
  const Path folder = drafts::folderOf(project.paths().sessions() / sessionId);
  const Path root = drafts::Record::read(folder).roots.front();
  if (root != project.root()) {
    throw Failure(Fault::outsideWorkspace,
                  fmt::format("Session {} is a draft of {}. Open it from that folder.", sessionId,
                              root.string()));
  }
  if (!drafts::tryLock(folder)) throw Failure(Fault::conflict, "Another process has this draft.");

  sandbox::Command command{.argv = {sandbox::ownProgram(), std::string(draftOption), sessionId},
                           .environment = sandbox::currentEnvironment(),
                           .pipeInput = true};
  // It starts in another folder, where a relative one would mean something else.
  command.environment["LOCKSTEP_HOME"] = project.paths().state;
  process_ = sandbox::startDetachedOnHost(command);
}

Task<> DraftProcess::open(std::optional<Options> options, std::stop_token stop) {
  const config::Sources& sources = project_.settings().sources;
  Json start{{"editorOptions", sources.editorOptions}, {"allowances", sources.allowances}};
  start.set("within", project_.heldDraft().sessionId);
  if (options) {
    start.set("options", encodeOptions(*options));
    const commands::Status sandbox = co_await project_.view().commands.launcher().status(stop);
    start.set("passedTrial", sandbox.passedTrial);
  }
  const std::string greeting = start.dump() + "\n";
  sandbox::Streams& streams = process_->streams();
  try {
    co_await streams.input->writeAll(greeting, stop);
  } catch (const Failure&) {
    async::throwIfCancelled(stop);  // Otherwise it has ended early, and its answer says why.
  }
  const std::string line = co_await readPipeLine(*streams.output, stop);
  const std::optional<Json> answer = Json::tryParse(line);
  if (!answer) {
    throw Failure(Fault::ioError,
                  fmt::format("The draft's process ended as it started. {}", firstLine(line, 500)));
  }
  if (answer->contains("fault"))
    throw Failure(faultNamed((*answer)["fault"].text()), (*answer)["message"].text());
}

int runDraftProcess(const std::string& sessionId) {
  const Fd output = Fd::duplicate(STDOUT_FILENO);
  const Fd nothing = openFile("/dev/null", O_WRONLY);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) ::dup2(nothing.get(), stream);
  try {
    config::Paths paths = config::Paths::fromEnvironment();
    digestOf("");  // Sets up OpenSSL while the starter is still busy.
    std::string greeting;
    if (!std::getline(std::cin, greeting)) return 1;
    const Json start = Json::parse(greeting);
    const Path folder = paths.draft = drafts::folderOf(paths.sessions() / sessionId);
    const Fd lock = drafts::tryLock(folder);
    const drafts::Record record = drafts::Record::read(folder);
    if (!lock || record.discarded())
      throw Failure(Fault::conflict, "Another process has this draft.");
    if (record.status.target) sandbox::leaveHelperOutside();
    const std::unique_ptr<drafts::Layer> layer = drafts::Layer::enter(folder);
    async::run(serveDraft(paths, record, {sessionId, layer.get(), start["passedTrial"].boolean()},
                          start, output));
    return 0;
  } catch (const std::exception& error) {
    const auto* failure = dynamic_cast<const Failure*>(&error);
    const Fault fault = failure != nullptr ? failure->fault() : Fault::ioError;
    answerStarter(output, {{"fault", faultName(fault)}, {"message", error.what()}});
    return 1;
  }
}

}  // namespace lockstep::api
