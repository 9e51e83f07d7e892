#include "server/cli/command_line.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <span>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/async/loop.hpp"
#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "server/api/draft_process.hpp"
#include "server/cli/audit.hpp"
#include "server/cli/doctor.hpp"
#include "server/cli/draft_commands.hpp"
#include "server/cli/exec.hpp"
#include "server/cli/far.hpp"
#include "server/cli/login.hpp"
#include "server/cli/mcp_login.hpp"
#include "server/cli/models.hpp"
#include "server/cli/packages.hpp"
#include "server/cli/proxy.hpp"
#include "server/cli/review_commands.hpp"
#include "server/cli/run_input.hpp"
#include "server/cli/session_choice.hpp"
#include "server/cli/set_up.hpp"
#include "server/cli/web.hpp"
#include "server/cli/workspace_commands.hpp"
#include "server/config/decode.hpp"
#include "server/far/route.hpp"
#include "server/front/acp/agent.hpp"
#include "server/front/lsp/server.hpp"
#include "server/front/terminal/attempts.hpp"
#include "server/front/terminal/chat/conversation.hpp"
#include "server/front/terminal/run.hpp"
#include "server/front/terminal/terminal.hpp"
#include "server/policy/allowance.hpp"
#include "server/via/edge.hpp"

namespace lockstep::cli {
namespace {

constexpr int exitUsage = 2;

/// A mistake on the command line that shows only after it has been parsed.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void prepareProcess([[maybe_unused]] bool holdsDraft) {
  // A closed pipe and a full quota are errors to report, not reasons to die.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // With a standard stream closed, the next file opened would receive what is printed.
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
  descriptorLimit();  // Raises it, before anything is opened.
#ifdef __GLIBC__
  // Otherwise each thread keeps a heap of its own, where no other can reuse what it has freed.
  // Drafts are many, so each makes do with one.
  const int cores = static_cast<int>(::sysconf(_SC_NPROCESSORS_ONLN));
  ::mallopt(M_ARENA_MAX, holdsDraft ? 1 : std::max(2, cores));
#endif
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "lockstep " LOCKSTEP_VERSION);
    app_.require_subcommand(0, 1);
    app_.footer(
        "With no subcommand, it starts a conversation in the terminal.\nRun `lockstep SUBCOMMAND "
        "--help` for its options.");
    addFrontEnds();
    addSessionCommands();
    addDraftCommands();
    addSetUpCommands();
    addPackageCommands();
  }

  int run(std::span<const char* const> words) {
    // The command of `exec` is not ours to parse.
    if (words.size() > 2 && std::string_view(words[1]) == "exec") {
      const size_t start = std::string_view(words[2]) == "--" ? 3 : 2;
      if (words.size() > start && (start == 3 || words[2][0] != '-')) {
        return runExec({words.begin() + static_cast<ptrdiff_t>(start), words.end()});
      }
    }
    if (words.size() == 2 && std::string_view(words[1]) == "help") {
      terminal::Terminal(stdout).write(app_.help());
      return 0;
    }
    try {
      app_.parse(static_cast<int>(words.size()), words.data());
    } catch (const CLI::ParseError& error) {
      if (app_.exit(error) == 0) return 0;
      if (error.get_exit_code() == static_cast<int>(CLI::ExitCodes::ExtrasError) &&
          app_.got_subcommand("run")) {
        terminal::Terminal(stderr).line(
            "A prompt of several words goes in quotes: lockstep run \"Fix it\"");
      }
      return exitUsage;
    }
    const std::vector<CLI::Option*>& given = app_.parse_order();
    if (action_ && !given.empty()) {
      throw UsageError(fmt::format("{} is for the conversation, or goes after `run`.",
                                   given.front()->get_name()));
    }
    if (action_) return action_();
    if (terminal::canConverse()) return converse();
    if (!given.empty())
      throw UsageError("A conversation needs a terminal. In a script, use `lockstep run`.");
    terminal::Terminal(stderr).write(app_.help());
    return exitUsage;
  }

 private:
  using Action = std::function<int()>;

  CLI::App& add(CLI::App& parent, const char* name, const char* description, Action action) {
    CLI::App* command = parent.add_subcommand(name, description);
    command->callback([this, action = std::move(action)] { action_ = action; });
    return *command;
  }

  static CLI::Option* addOptional(CLI::App& command, const char* name,
                                  std::optional<std::string>& value, const char* description) {
    return command.add_option_function<std::string>(
        name, [&value](const std::string& given) { value = given; }, description);
  }

  /// Those that `run` and the conversation share.
  void addTurnOptions(CLI::App& command) {
    addOptional(command, "--mode", mode_, "What needs approval")
        ->check(CLI::IsMember(config::modeNames()));
    command.add_option("--model", attempts_.models, "PROVIDER/MODEL; with --attempts, repeatable")
        ->allow_extra_args(false);
    addOptional(command, "--effort", effort_, "How hard the model thinks")
        ->check(CLI::IsMember(config::namesOf(config::Effort())));
    command
        .add_option("--allow", allowed_,
                    "Grant git, network=HOST, read=PATH or the like; repeatable")
        ->allow_extra_args(false);
    command.add_flag("--continue", continues_, "Go on with the latest session")
        ->excludes(addOptional(command, "--resume", run_.resume, "Go on with this session"));
  }

  /// Also completes `run_`.
  Context contextOfTurns() {
    const size_t models = attempts_.models.size();
    if (models > attempts_.count) {
      throw UsageError(fmt::format(
          "Each --model needs an attempt of its own: lockstep run --attempts {} …", models));
    }
    if (models > 0) run_.model = attempts_.models.front();
    run_.allows = !allowed_.empty();
    if (mode_) run_.mode = config::modeNamed(*mode_);
    if (effort_) run_.effort = config::effortNamed(*effort_);
    const config::Paths paths = config::Paths::fromEnvironment();
    const Path here = std::filesystem::current_path();
    const bool isRun = app_.got_subcommand("run");
    if (!continues_ && !run_.resume) return Context::loadFor(isRun ? here : currentProject(paths));
    ChosenSession chosen =
        chooseSession(paths, run_.resume, run_.draft ? Purpose::goingOnInDraft : Purpose::goingOn);
    if (run_.draft && !chosen.draft) {
      throw UsageError(
          "That session works on your files, and cannot become a draft. Leave out --resume to "
          "start one.");
    }
    run_.draft = chosen.draft.has_value();
    // A script that resumes a session must be able to write in its own folder.
    if (isRun && !continues_ && !run_.draft && !isWithin(here, chosen.root)) chosen.root = here;
    run_.resume = std::move(chosen.sessionId);
    return Context::loadFor(chosen.root);
  }

  void allow(Context& context) const {
    try {
      for (const std::string& permission : allowed_)
        policy::allowForRun(context.settings, context.paths, context.root, permission);
    } catch (const Failure& failure) {
      if (failure.fault() != Fault::invalidArguments) throw;
      throw UsageError(failure.what());
    }
  }

  int converse() {
    Context context = contextOfTurns();
    context.settings.requireValid();
    if (!context.settings.model && !run_.model && !run_.resume) {
      terminal::Terminal(stdout).line("Lockstep needs a model first.\n");
      setUpModel(context.paths);
      context = Context::loadFor(context.root, true);
    }
    allow(context);
    return terminal::runConversation(context.paths, context.settings, context.root, run_);
  }

  int runTurn() {
    using terminal::AttemptOptions;
    const size_t most = run_.target ? AttemptOptions::mostOnTarget : AttemptOptions::mostHere;
    attempts_.count = static_cast<size_t>(std::max(attemptCount_.value_or(1), 0));
    if (attempts_.count == 0 || attempts_.count > most) {
      throw UsageError(fmt::format("--attempts takes 1 to {}, or to {} with --on.",
                                   AttemptOptions::mostHere, AttemptOptions::mostOnTarget));
    }
    if (attempts_.check && trim(*attempts_.check).empty())
      throw UsageError("--check needs a command, such as --check \"make test\".");
    const bool compares = attemptCount_ || attempts_.check;
    run_.draft = run_.draft || run_.target || compares;
    Context context = contextOfTurns();
    allow(context);
    run_.prompt = promptOfRun(name_, attached_, context.root);
    return compares ? terminal::runAttempts(context.paths, context.settings, context.root, run_,
                                            attempts_)
                    : terminal::runPrompt(context.paths, context.settings, context.root, run_);
  }

  void addFrontEnds() {
    addTurnOptions(app_);
    CLI::App& serve = add(app_, "serve", "Serve an editor on standard input and output", [this] {
      return app_.get_subcommand("serve")->count("--via") > 0 ? via::runEdge(via_)
                                                              : lsp::runServer();
    });
    serve.add_flag("--stdio")->description("Accepted for editors that always pass it");
    CLI::Option* via = serve.add_option("--via", via_.command,
                                        "Run the server behind a command, such as \"ssh HOST\"");
    serve
        .add_option("--map", via_.maps, "LOCAL=REMOTE: a folder's path here and there; repeatable")
        ->allow_extra_args(false)
        ->needs(via);
    serve.add_option("--timeout", via_.timeoutSeconds, "Reconnect after this many silent seconds")
        ->check(CLI::Range(1, 3600))
        ->needs(via);

    add(app_, "acp", "Serve Zed or JetBrains over the Agent Client Protocol", [this] {
      return setsUp_ ? runSetUp(config::Paths::fromEnvironment()) : acp::runAgent();
    }).add_flag("--login", setsUp_, "Set up a model instead, as `lockstep login` does");

    CLI::App& run =
        add(app_, "run", "Run one turn in the current folder", [this] { return runTurn(); });
    run.add_flag("--json", run_.json, "Print each event as a line of JSON");
    addTurnOptions(run);
    run.add_option("--attach", attached_, "Attach a file or image; - is standard input; repeatable")
        ->allow_extra_args(false);
    run.add_flag("--draft", run_.draft, "Work in a private draft, to merge or discard later");
    CLI::Option* target =
        addOptional(run, "--on", run_.target, "Run the draft on one of `targets`");
    CLI::Option* count = run.add_option_function<int>(
        "--attempts", [this](int given) { attemptCount_ = given; },
        "Run the prompt in this many drafts, to merge the best");
    addOptional(run, "--check", attempts_.check, "Judge each draft by this command's exit code");
    for (CLI::Option* startsDrafts : {target, count})
      startsDrafts->excludes("--continue")->excludes("--resume");
    run.add_option("prompt", name_, "What to do, in quotes; - reads standard input")->required();

    add(app_, "exec", "Run one command in the sandbox: lockstep exec -- COMMAND...", {})
        .add_option("command", name_, "The program and its arguments")
        ->required();
  }

  CLI::App& addReviewCommand(const char* name, const char* description,
                             int (*act)(const ReviewOptions&)) {
    CLI::App& command = add(app_, name, description, [this, act] { return act(review_); });
    addOptional(command, "id", review_.session, "The session's id or its start; else the latest");
    return command;
  }

  void addSessionCommands() {
    add(app_, "sessions", "List this project's sessions",
        [] { return runSessions(Context::load(true)); });
    addReviewCommand("turns", "List the turns of a session that changed files", runTurns);
    CLI::App& diff = addReviewCommand("diff", "Show what a session has changed", runDiff);
    CLI::App& undo = addReviewCommand("undo", "Take back a session's last change", runUndo);
    CLI::App& redo = addReviewCommand("redo", "Bring back what was last undone", runRedo);
    for (CLI::App* command : {&diff, &undo}) {
      addOptional(*command, "--turn", review_.turn, "Only this turn, as `lockstep turns` names it");
    }
    for (CLI::App* command : {&diff, &undo, &redo})
      addOptional(*command, "--path", review_.path, "Only this file or folder");
    for (CLI::App* command : {&undo, &redo}) {
      command->add_flag("--dry-run", review_.dryRun, "Only show what would change");
      command->add_flag("-y,--yes", review_.confirmed, "Do not ask");
    }
    undo.add_flag("--merge", review_.merge, "Also lines that a formatter has indented anew");
    addReviewCommand("fork", "Copy a session, and print the copy's id", runFork);

    CLI::App& audit = *app_.add_subcommand("audit", "Read, check or sign a session's log");
    audit.require_subcommand(1);
    add(audit, "show", "Tell what happened in a session",
        [this] { return runAuditShow(config::Paths::fromEnvironment(), name_); })
        .add_option("id", name_, "A session, or an exported file")
        ->required();

    CLI::App& verify =
        add(audit, "verify", "Check the hash chain, and an export's signature",
            [this] { return runAuditVerify(config::Paths::fromEnvironment(), verify_); });
    verify.add_option("id", verify_.subject, "A session, or an exported file")->required();
    addOptional(verify, "--head", verify_.head, "A hash noted earlier, which the chain must reach");
    addOptional(verify, "--against", verify_.against, "An export whose events the chain must hold");
    addOptional(verify, "--key", verify_.key, "The public key, if not this machine's");

    CLI::App& sign = add(audit, "export", "Write a session as one signed file", [this] {
      return runAuditExport(config::Paths::fromEnvironment(), export_);
    });
    sign.add_option("id", export_.sessionId, "The session")->required();
    addOptional(sign, "-o,--output", export_.output, "The file to write; - is standard output");
    addOptional(sign, "--key", export_.key, "The private key, if not this machine's");
  }

  void addDraftCommands() {
    add(app_, "drafts", "List this project's drafts and sub-agents", [this] {
      return runDrafts(config::Paths::fromEnvironment(), json_);
    }).add_flag("--json", json_, "Print JSON");

    CLI::App& merge = add(app_, "merge", "Bring a draft's changes into your files",
                          [this] { return runMerge(config::Paths::fromEnvironment(), merge_); });
    addOptional(merge, "id", merge_.draft, "The draft's id or its start; else the latest open one");
    addOptional(merge, "--path", merge_.path, "Only this file or folder");
    merge.add_flag("--dry-run", merge_.dryRun, "Only show what would change")
        ->excludes(merge.add_flag("--catch-up", merge_.catchesUp,
                                  "First update the draft, and have its agent resolve conflicts"));
    merge.add_flag("-y,--yes", merge_.confirmed, "Do not ask");

    CLI::App& discard = add(app_, "discard", "Drop drafts, and free their disk", [this] {
      return runDiscard(config::Paths::fromEnvironment(), discarded_, confirmed_);
    });
    discard.add_option("id", discarded_,
                       "The drafts' ids or their starts; else the latest open one");
    discard.add_flag("-y,--yes", confirmed_, "Do not ask, even if one is not merged");
  }

  void addSetUpCommands() {
    CLI::App& doctor = add(app_, "doctor", "Check the sandbox, the model and the settings",
                           [this] { return runDoctor(Context::load(true), json_, live_); });
    doctor.add_flag("--json", json_, "Print JSON");
    doctor.add_flag("--live", live_, "Also have the model call a tool, in two small requests");

    CLI::App& models = add(app_, "models", "List the models, with their windows and prices",
                           [this] { return runModels(Context::load(), refresh_, json_); });
    models.add_flag("--refresh", refresh_, "First download the latest facts from models.dev");
    models.add_flag("--json", json_, "Print JSON");

    CLI::App& login =
        add(app_, "login", "Set up a model, store a key, or sign in to an MCP server", [this] {
          if (name_.empty()) return runSetUp(config::Paths::fromEnvironment());
          const Context context = Context::load();
          const std::optional<std::string> server = mcpServerNamed(context.settings, name_);
          return server ? runMcpLogin(context, *server, remove_, noOpen_)
                        : runLogin(context, name_, remove_);
        });
    CLI::Option* provider = login.add_option(
        "provider", name_, "Only store its key: anthropic, say. Or mcp:NAME, or a server's URL");
    login.add_flag("--remove", remove_, "Forget the stored key or tokens")->needs(provider);
    login.add_flag("--no-open", noOpen_,
                   "Print an MCP server's sign-in link instead of opening it");

    CLI::App& trust = add(app_, "trust", "Let this project's settings loosen yours",
                          [this] { return runTrust(Context::load(true), confirmed_, remove_); });
    trust.add_flag("-y,--yes", confirmed_, "Do not ask");
    trust.add_flag("--revoke", remove_, "Take the trust back");

    add(app_, "proxy", "Hold the keys in a separate process",
        [] { return runProxy(Context::load()); });

    add(app_, "web", "Chat and inspect this folder's sessions in a browser", [this] {
      return runWeb(Context::load(), noOpen_);
    }).add_flag("--no-open", noOpen_, "Print the link instead of opening it");
  }

  void addPackageCommands() {
    CLI::App& install = add(app_, "install", "Install a package of extensions, skills and prompts",
                            [this] { return runInstall(Context::load(), name_, confirmed_); });
    install.add_option("GIT-URL[@ref]", name_, "The repository, and a branch, tag or commit")
        ->required();
    install.add_flag("-y,--yes", confirmed_, "Agree to what it will be allowed");

    add(app_, "packages", "List the installed packages", [this] {
      return runPackages(Context::load(true), json_);
    }).add_flag("--json", json_, "Print JSON");

    add(app_, "remove", "Remove a package",
        [this] { return runRemove(Context::load(true), name_); })
        .add_option("NAME", name_, "As `packages` lists it")
        ->required();
  }

  CLI::App app_{"A coding agent that never overwrites your work.", "lockstep"};
  Action action_;
  via::Options via_;
  terminal::RunOptions run_;
  terminal::AttemptOptions attempts_;
  std::optional<int> attemptCount_;
  MergeOptions merge_;
  std::vector<std::string> discarded_;
  AuditVerifyOptions verify_;
  AuditExportOptions export_;
  std::optional<std::string> mode_;
  std::optional<std::string> effort_;
  std::vector<std::string> allowed_;
  std::vector<std::string> attached_;
  ReviewOptions review_;
  bool continues_ = false;
  /// The subcommand's prompt, session, provider or package.
  std::string name_;
  bool json_ = false;
  bool live_ = false;
  bool refresh_ = false;
  bool noOpen_ = false;
  bool remove_ = false;
  bool setsUp_ = false;
  bool confirmed_ = false;
};

}  // namespace

int runCommandLine(int argc, const char* const* argv) noexcept {
  const ScopeExit stopThreads(&async::stopPool);
  try {
    const bool holdsDraft = argc == 3 && argv[1] == api::draftOption;
    prepareProcess(holdsDraft);
    if (holdsDraft) return api::runDraftProcess(argv[2]);
    if (argc > 1 && argv[1] == far::farOption) return runFar({argv + 2, argv + argc});
    return CommandLine().run({argv, static_cast<size_t>(argc)});
  } catch (const std::exception& error) {
    terminal::Terminal(stderr).line(std::string("lockstep: ") + error.what(), terminal::Style::red);
    return dynamic_cast<const UsageError*>(&error) != nullptr ? exitUsage : 1;
  }
}

}  // namespace lockstep::cli
