#include "server/targets/set_up.hpp"

#include <fmt/format.h>

#include "base/async/scope.hpp"
#include "base/base64.hpp"
#include "base/text.hpp"
#include "sandbox/host.hpp"
#include "server/config/team.hpp"
#include "server/review/history.hpp"
#include "server/session/session.hpp"
#include "server/targets/outgoing.hpp"
#include "workspace/checkpoints/version.hpp"

namespace lockstep::targets {
namespace {

/// The commands are the user's own, so what they ask for is allowed. A deny rule still holds.
class Approver final : public session::Listener {
 public:
  explicit Approver(session::Recorder& session) : session_(session) {}

  void add(std::shared_ptr<const session::LoggedEvent> logged) override {
    if (const auto asked = logged->event.as<events::ApprovalRequested>()) open_ = asked->approvalId;
  }
  void add(events::DeltaKind /*kind*/, std::string_view /*text*/,
           const std::string& /*callId*/) override {}
  void add(session::LostTurn /*turn*/) override {}
  void deliver() override {
    if (!open_.empty()) session_.respond(std::exchange(open_, {}), call::Consent());
  }
  void end() override {}
  bool isGuest() const override { return false; }
  bool answersQuestions() const override { return false; }
  bool congested() const override { return false; }
  Task<> drained(std::stop_token /*stop*/) override { co_return; }

 private:
  session::Recorder& session_;
  std::string open_;
};

/// Otherwise such a change would come home with the agent's next one to that file, as the agent's.
Task<> restoreSentFiles(session::Recorder& session) {
  const review::History history = co_await review::History::load(session);
  const Path root = session.view().root();
  checkpoints::Store& store = session.view().review.store();
  co_await async::offload([&] {
    for (const auto* track : {&history.wholeUncertain, &history.whole}) {
      for (const auto& [path, changes] : track->changes) {
        const events::LoggedChange::Side& sent = changes.front().before;
        const std::optional<std::string> bytes =
            sent.digest ? store.get(*sent.digest) : std::nullopt;
        if (!bytes) continue;
        Json file{{"path", path},
                  {"data", toBase64(*bytes)},
                  {"mode", sent.mode != 0 ? sent.mode : 0644},
                  {"link", sent.mode == checkpoints::linkMode}};
        writeFiles(root, Json::array().push(std::move(file)));
      }
    }
  });
}

std::string howItEnded(const Json& result) {
  if (result["signal"].isString()) return " with " + result["signal"].text();
  if (!result["exitCode"].isNumber()) return "";
  return fmt::format(" with exit code {}", result["exitCode"].integer());
}

Task<> runEachCommand(session::Session& session, const std::vector<std::string>& commands,
                      std::stop_token stop) {
  constexpr int64_t longestSeconds = 86400;
  constexpr size_t quotedBytes = 2000;
  const config::TeamPolicy team = session.recorder().settings().team;
  const session::Options options{.mode = config::capMode(team, config::Mode::automatic)};
  session.recorder().configure(options);
  session.recorder().broadcast().join(std::make_shared<Approver>(session.recorder()));
  for (const std::string& command : commands) {
    Json arguments{{"command", command}, {"timeout", longestSeconds}};
    if (!team.hosts || !team.hosts->empty())
      arguments.edit("permissions").set("network", team.hosts ? Json(*team.hosts) : Json(true));
    const Json result = co_await session.callTool("run_command", std::move(arguments), stop);
    if (result["exitCode"] == 0) continue;
    const std::string& said =
        (result["ok"] == true ? result["output"] : result["error"]["message"]).text();
    throw Failure(
        Fault::ioError,
        fmt::format("The target's set-up command `{}` failed{}. Mend it in `setupCommands`.\n{}",
                    command, howItEnded(result), printable(trim(utf8Suffix(said, quotedBytes)))));
  }
  co_await restoreSentFiles(session.recorder());
}

}  // namespace

Task<> commitFiles(session::Project& project, std::stop_token stop) {
  const std::optional<Path> git = sandbox::findHostProgram("git", project.view().files.untrusted());
  if (!git) co_return;
  // With no configuration, nothing in the files can make git run a program.
  sandbox::Command command{.cwd = project.root()};
  command.environment["GIT_CONFIG_NOSYSTEM"] = "1";
  const std::vector<std::string> start = {
      *git, "-c", "user.name=Lockstep", "-c", "user.email=lockstep@localhost", "-c", "gc.auto=0"};
  // What this machine's user has git ignore would otherwise never come home.
  for (const std::string_view step :
       {"init --quiet --template=", "config core.excludesFile /dev/null", "add --all --force",
        "commit --quiet --allow-empty --message=Start"}) {
    command.argv = start;
    for (const std::string_view word : split(step, ' ')) command.argv.emplace_back(word);
    const sandbox::Captured run = co_await sandbox::runOnHost(command, std::chrono::hours(1), stop);
    if (run.succeeded()) continue;
    throw Failure(Fault::ioError, fmt::format("`git {}` failed in the target's copy: {}", step,
                                              firstLine(run.errors, 600)));
  }
}

Task<> runSetUpCommands(session::Project& project, std::vector<std::string> commands,
                        std::stop_token stop) {
  if (commands.empty()) co_return;
  const Path folder = project.paths().sessions() / "set-up";
  makePrivateFolders(folder);
  session::Session session(project, project.view(), folder,
                           std::make_unique<journal::Journal>(folder));
  co_await async::finally(runEachCommand(session, commands, stop), session.close());
}

}  // namespace lockstep::targets
