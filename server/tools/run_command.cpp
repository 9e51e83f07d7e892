#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "server/call/tool.hpp"
#include "server/commands/access.hpp"
#include "server/commands/container.hpp"
#include "server/commands/jobs.hpp"
#include "server/commands/signals.hpp"
#include "server/tools/presenting.hpp"
#include "server/view/view.hpp"

namespace lockstep::tools {
namespace {

constexpr std::string_view runCommandDescription =
    "Runs a command with `bash -c` in a sandbox, with stdout and stderr joined. It can read the "
    "system and the workspace, and write the workspace, $TMPDIR and a private home. It may not use "
    "the network, write .git or read secret files such as .env. "
    "For more, set `permissions`, which asks the user: ask only for what is needed, and "
    "follow a result's hint. Everything that it starts ends with it, so use `background` for a "
    "server, with `tty` for a prompt, REPL or debugger. An exit code other than 0 follows the "
    "output. Long output is kept in a file, so do not pipe to head or tail. To change files, "
    "prefer apply_patch.";

constexpr std::string_view runCommandSchema = R"json({
  "type": "object",
  "properties": {
    "command": {"type": "string"},
    "cwd": {"type": "string", "description": "A folder of the workspace. By default its root."},
    "timeout": {"type": "number", "description": "Seconds: by default 120, or 3600 in the background. With `handle`, the longest wait."},
    "background": {"type": "boolean", "description": "Return a `handle` at once. It sees files as saved on disk."},
    "handle": {"type": "string", "description": "In place of `command`: wait for a background command's new output or its end."},
    "untilExit": {"type": "boolean", "description": "With `handle`: wait for its end, whatever it prints."},
    "input": {"type": "string", "description": "Its standard input. With `handle`, more of it: end a line with \\n; \\u0004 is Ctrl-D."},
    "tty": {"type": "boolean", "description": "Give it a terminal."},
    "reason": {"type": "string", "description": "One line for the user on why it needs `permissions`."},
    "signal": {"type": ["string", "integer"], "description": "With `handle`: send SIGINT, SIGTERM, SIGKILL or another."},
    "permissions": {
      "type": "object",
      "properties": {
        "read": {"type": "array", "items": {"type": "string"}, "description": "Paths outside the workspace, or hidden files."},
        "write": {"type": "array", "items": {"type": "string"}, "description": "Existing paths outside the workspace, or protected ones."},
        "git": {"type": "boolean", "description": "Write the git directory, to add, commit, switch or branch. Not needed for status, diff or log."},
        "save": {"type": "array", "items": {"type": "string"}, "description": "Files with unsaved edits to save first, so that it can move or remove them."},
        "network": {"type": ["array", "boolean"], "items": {"type": "string"}, "description": "Hosts to reach over HTTP(S), such as [\"registry.example.com\"], or true for the whole network."},
        "publish": {"type": "array", "items": {"type": "integer"}, "description": "Its ports that the user's browser may open."},
        "hostPorts": {"type": "array", "items": {"type": "integer"}, "description": "Ports of the user's machine that it may reach."}
      }
    }
  }
})json";

using std::chrono::milliseconds;

std::optional<milliseconds> decodeTimeout(const JsonReader& input) {
  constexpr double mostSeconds = 86400;
  if (!input.present()) return std::nullopt;
  const double seconds = input.number();
  if (seconds <= 0 || seconds > mostSeconds) {
    input.reject("must be a number of seconds above 0 and at most 86400");
  }
  return std::chrono::ceil<milliseconds>(std::chrono::duration<double>(seconds));
}

std::optional<std::string> decodeInput(const JsonReader& input) {
  std::optional<std::string> text = input.optionalText();
  if (text && text->size() > commands::Input::mostBytes) {
    throw Failure(Fault::tooLarge, "`input` is over 4 MiB. Put it in a file and redirect that.");
  }
  return text;
}

std::string decodeReason(const JsonReader& input) {
  constexpr size_t mostBytes = 300;
  return printable(firstLine(trim(input.optionalText().value_or("")), mostBytes));
}

/// A program may run its input, so rules, grants and the user judge that with the command.
std::string withInput(const std::string& command, std::string input) {
  if (input.empty()) return command;
  std::ranges::replace(input, '\r', '\n');
  return fmt::format("{}\n\n# Its input:\n{}", command, printable(input));
}

/// Fills in what the sandbox in force means for a command, or for input to one.
void intendToRun(policy::Intent& intent, const call::Call& call, const commands::Status& status) {
  intent.effect = policy::Effect::command;
  intent.sandboxGap = status.gap;
  if (!status.unconfined()) return;
  if (call.session.mode() == config::Mode::plan) {
    throw Failure(Fault::denied,
                  "Nothing is written in plan mode, and with the sandbox off no command can be "
                  "held to that. Use the file tools.");
  }
  intent.caution = "The sandbox is off, so the command runs with all of your rights.";
}

/// The arguments that look at a background command.
struct CheckArguments {
  explicit CheckArguments(const JsonReader& input)
      : handle(input["handle"].text()), timeout(decodeTimeout(input["timeout"])) {
    if (!input["command"].json().text().empty()) {
      input["handle"].reject("cannot go with `command`: give one or the other");
    }
    if (input["signal"].present()) signal = commands::decodeSignal(input["signal"]);
    typed = decodeInput(input["input"]).value_or("");
    if (input["untilExit"].present()) untilExit = input["untilExit"].booleanOr(false);
    reason = decodeReason(input["reason"]);
  }

  std::string handle;
  std::optional<milliseconds> timeout;
  std::optional<int> signal;
  std::string typed;
  std::optional<bool> untilExit;
  std::string reason;
};

/// The arguments that start a command.
struct StartArguments {
  explicit StartArguments(const JsonReader& input) {
    if (!input["command"].present())
      input["command"].reject("is required, unless `handle` is given");
    if (input["signal"].present()) input["signal"].reject("needs a `handle`, and no `command`");
    command = input["command"].text();
    if (trim(command).empty()) input["command"].reject("must not be empty");
    if (command.find('\0') != std::string::npos) input["command"].reject("cannot hold a NUL");
    // The most that Linux takes in one argument.
    if (constexpr size_t limit = size_t{128} << 10; command.size() >= limit) {
      throw Failure(Fault::tooLarge,
                    "The command is over 128 KiB. Put it in a script and run that.");
    }
    cwd = input["cwd"].optionalText().value_or("");
    background = input["background"].booleanOr(false);
    timeout =
        decodeTimeout(input["timeout"]).value_or(std::chrono::seconds(background ? 3600 : 120));
    permissions = events::Permissions::decode(input["permissions"]);
    typed = decodeInput(input["input"]);
    terminal = input["tty"].booleanOr(false);
    reason = decodeReason(input["reason"]);
  }

  std::string command;
  std::string cwd;
  bool background = false;
  milliseconds timeout{};
  events::Permissions permissions;
  std::optional<std::string> typed;
  bool terminal = false;
  std::string reason;
};

class CheckOnJob final : public call::Action {
 public:
  CheckOnJob(const call::Call& call, CheckArguments arguments)
      : call_(call),
        arguments_(std::move(arguments)),
        job_(call.view.commands.jobs().find(call.session, arguments_.handle)) {}

  Task<> prepare() {
    const commands::JobSpec& spec = job_->spec();
    const char* verb = arguments_.signal ? "Signal" : "Check on";
    intent.title =
        fmt::format("{} {}", types() ? "Send input to" : verb, firstLine(spec.command, 100));
    intent.command = withInput(spec.command, arguments_.typed);
    if (!types()) co_return;
    requireInputAllowed();
    intent.permissions = spec.permissions;
    // Those files were saved when it started.
    intent.permissions.save.clear();
    intent.reason = arguments_.reason;
    const commands::Status status =
        co_await call_.view.commands.jobs().launcher().require(call_.stop);
    intendToRun(intent, call_, status);
  }

  Task<call::Result> execute(const call::Consent& /*consent*/) override {
    if (types()) {
      requireInputAllowed();
      job_->send(arguments_.typed);
    }
    if (arguments_.signal) job_->signal(*arguments_.signal);
    async::Deadline waiting(call_.stop);
    const auto endWait = [&] { waiting.stop(); };
    const std::stop_callback onSteering(
        call_.fromModel ? call_.session.steering() : std::stop_token(), endWait);
    bool steered = false;
    try {
      co_await wait(waiting.token());
    } catch (const Cancelled&) {
      async::throwIfCancelled(call_.stop);
      steered = true;
    }
    Json result = job_->takeResult(call_.resultBytes);
    if (steered) result.edit("notes").push("The wait ended early, as the user has sent a message.");
    co_return result;
  }

 private:
  bool types() const { return !arguments_.typed.empty(); }

  Task<> wait(std::stop_token stop) {
    // Programs poll, and wait for the end. A model pays for each look, so it waits for news.
    const bool forNews = !arguments_.signal && (call_.fromModel || types());
    const milliseconds limit = arguments_.timeout.value_or(usualWait());
    if (!arguments_.untilExit.value_or(!forNews)) {
      co_await job_->awaitNews(limit, stop);
    } else if (limit.count() > 0) {
      co_await job_->awaitEnd(limit, stop);
    }
  }

  std::chrono::seconds usualWait() const {
    using std::chrono::seconds;
    if (arguments_.untilExit.value_or(false)) return seconds(120);
    // Most programs end promptly when told to, and then one call is enough.
    if (arguments_.signal) return seconds(2);
    if (types()) return seconds(10);
    return seconds(call_.fromModel ? 60 : 0);
  }

  void requireInputAllowed() const {
    if (!job_->takesInput()) {
      throw Failure(Fault::invalidArguments,
                    job_->running() ? "Its input is closed. Start it again with `tty` or `input`."
                                    : "It has ended, so it takes no `input`. Call again without "
                                      "that for its last output.");
    }
    if (call_.session.mode() == config::Mode::plan && job_->writesWorkspace()) {
      throw Failure(Fault::denied,
                    "Nothing is written in plan mode, and this command was started with the right "
                    "to write. Start another to send it input.");
    }
  }

  const call::Call& call_;
  CheckArguments arguments_;
  std::shared_ptr<commands::Job> job_;
};

class StartJob final : public call::Action {
 public:
  explicit StartJob(const call::Call& call)
      : jobs_(call.view.commands.jobs()), files_(call.view.files), call_(call) {}

  Task<> prepare(const StartArguments& arguments) {
    spec_ = {.callId = call_.id, .command = arguments.command, .timeout = arguments.timeout};
    background_ = arguments.background;
    spec_.input = arguments.typed;
    // A model learns only from the output that a command wants input.
    if (background_ && call_.fromModel && !spec_.input) spec_.input.emplace();
    spec_.terminal = arguments.terminal;
    spec_.resultBytes = call_.resultBytes;
    const commands::Status status = co_await jobs_.launcher().require(call_.stop);
    events::Permissions asked = arguments.permissions;
    if (files_.settings.sandbox.git && !background_ && call_.session.mode() != config::Mode::plan) {
      asked.git = asked.git || commands::gitUseOf(spec_.command) == commands::GitUse::writes;
    }
    commands::Access access = co_await commands::resolveAccess(call_.view.services, asked);
    spec_.cwd = locateFolder(arguments.cwd);
    spec_.permissions = std::move(access.extra);
    jobs_.launcher().requireSupported(spec_.permissions);
    commands::requireContainerCanGrant(status, spec_.permissions);
    if (background_) jobs_.requireRoom(call_.session);
    if (background_ && spec_.permissions.git) {
      throw Failure(Fault::invalidArguments,
                    "`background` cannot go with the `git` permission; run git in the foreground.");
    }

    intent.title = "Run " + firstLine(trim(spec_.command), 100);
    intent.command = withInput(spec_.command, spec_.input.value_or(""));
    intent.reason = arguments.reason;
    intent.permissions = spec_.permissions;
    intent.writesForGit = std::move(access.writesForGit);
    intent.caution = access.caution;
    intendToRun(intent, call_, status);
    if (spec_.permissions.git) co_await listUnsaved();
  }

  Task<call::Result> execute(const call::Consent& consent) override {
    std::vector<Path> toSave(spec_.permissions.save.begin(), spec_.permissions.save.end());
    if (consent.asked && !unsaved_.empty()) co_await offerToSave(toSave);
    co_await files_.writer.recover(&call_.session);
    if (!toSave.empty()) co_await files_.unsaved.save(std::move(toSave), call_.stop);
    if (background_) co_return co_await jobs_.runInBackground(call_.session, spec_, call_.stop);
    co_return co_await jobs_.run(call_.session, spec_, call_.stop);
  }

 private:
  Path locateFolder(const std::string& name) const {
    Path folder = files_.locator.resolve(name.empty() ? "." : name).absolute();
    std::error_code error;
    if (is_directory(folder, error)) return folder;
    throw Failure(Fault::notFound, fmt::format("`cwd` must be a folder, and {} is not one.", name));
  }

  Task<> listUnsaved() {
    const std::vector<edits::UnsavedBuffer> buffers = co_await files_.unsaved.list();
    const std::vector<Path> saved(spec_.permissions.save.begin(), spec_.permissions.save.end());
    for (const edits::UnsavedBuffer& buffer : buffers) {
      if (commands::withinAny(buffer.path.absolute(), saved)) continue;
      unsaved_.push_back(buffer.path.absolute());
      unsavedNames_.push_back(buffer.path.name);
    }
    if (unsaved_.empty()) co_return;
    intent.title += fmt::format(" (unsaved: {})", join(unsavedNames_, ", "));
    intent.preview.unsaved = unsavedNames_;
  }

  Task<> offerToSave(std::vector<Path>& toSave) {
    call::Question question;
    question.callId = call_.id;
    question.title = fmt::format("Git sees files as they are on disk. Save {} first?",
                                 join(unsavedNames_, ", "));
    question.choices = {{call::Answer::allow, "Save first"},
                        {call::Answer::deny, "Run without saving"}};
    question.preview.unsaved = unsavedNames_;
    const call::Consent consent = co_await call_.session.ask(question, call_.stop);
    if (consent.allowed()) toSave.insert(toSave.end(), unsaved_.begin(), unsaved_.end());
  }

  commands::Jobs& jobs_;
  edits::Files& files_;
  const call::Call& call_;
  commands::JobSpec spec_;
  bool background_ = false;
  /// Listed only for a command with the `git` permission.
  std::vector<Path> unsaved_;
  std::vector<std::string> unsavedNames_;
};

class RunCommand final : public call::Tool {
 public:
  const call::ToolSpec& spec() const override {
    static const call::ToolSpec described{"run_command", std::string(runCommandDescription),
                                          Json::parse(runCommandSchema)};
    return described;
  }

  Task<bool> canWork(const call::SessionContext& /*session*/, view::View& view) const override {
    const commands::Status sandbox = co_await view.commands.status();
    co_return sandbox.available;
  }

  events::CallWording describe(const Json& arguments) const override {
    const std::string& handle = arguments["handle"].text();
    if (handle.empty())
      return {events::CallKind::execute, "Run " + std::string(trim(arguments["command"].text()))};
    if (const std::string& typed = arguments["input"].text(); !typed.empty()) {
      return {events::CallKind::execute, fmt::format("Send to {}: {}", handle, printable(typed))};
    }
    return {events::CallKind::execute,
            (arguments["signal"].isNull() ? "Check on " : "Signal ") + handle};
  }

  void present(const Json& /*arguments*/, call::ResultText& text) const override {
    presentCommand(text);
  }

  Task<std::unique_ptr<call::Action>> prepare(const call::Call& call) override {
    const JsonReader input(call.arguments);
    if (!input["handle"].json().text().empty()) {
      auto check = std::make_unique<CheckOnJob>(call, CheckArguments(input));
      co_await check->prepare();
      co_return check;
    }
    const StartArguments arguments(input);
    auto action = std::make_unique<StartJob>(call);
    co_await action->prepare(arguments);
    co_return action;
  }
};

}  // namespace

std::shared_ptr<call::Tool> runCommandTool() { return std::make_shared<RunCommand>(); }

}  // namespace lockstep::tools
