#include "server/extensions/extensions.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "server/config/schema.hpp"
#include "server/config/team.hpp"
#include "server/edits/files.hpp"
#include "server/extensions/library/page.hpp"
#include "server/extensions/library/skill_tool.hpp"
#include "server/extensions/roster.hpp"

namespace lockstep::extensions {
namespace {

/// How long a turn waits for tools. Those of a slower program join at a later step.
constexpr std::chrono::seconds startGrace{10};
/// How long a filter may still take once its call has been cancelled.
constexpr std::chrono::seconds cancelGrace{2};

std::string fixForProgram(const ProgramSpec& spec, Fault fault) {
  if (fault == Fault::notFound)
    return "Supply what is missing, or correct its entry in the settings.";
  if (spec.argv.empty()) return "Check its `url` and `headers`.";
  return "It runs in the sandbox: grant the files and hosts that it needs in its `permissions`.";
}

config::Check checkOfProgram(const Program& program) {
  const ProgramSpec& spec = program.spec();
  config::Check check{.name = spec.kind == Kind::mcpServer ? "mcp" : "extension"};
  if (const std::optional<Failure>& failure = program.failure()) {
    check.status = config::Check::Status::fault;
    check.detail = failure->what();
    check.fix = fixForProgram(spec, failure->fault());
  } else {
    check.detail =
        fmt::format("{} answers, with {} tool(s).", spec.label(), program.tools().size());
  }
  return check;
}

}  // namespace

struct Extensions::State {
  struct SessionNotes {
    /// The warnings that it has been given.
    std::set<std::string> told;
    /// Programs that a turn has waited for in vain.
    std::set<const Program*> late;
    /// Calls that were denied for a broken gate: to ask it to filter them would hide why.
    std::set<std::string> stopped;
  };

  Services services;
  std::optional<Roster> loaded;
  Library library;
  /// Null without skills.
  std::shared_ptr<call::Tool> skillTool;
  std::map<std::string, SessionNotes> sessions;

  Roster& roster() {
    if (!loaded) loaded.emplace(services);
    return *loaded;
  }

  void warnOnce(call::SessionContext& session, const std::string& warning) {
    if (sessions[session.id()].told.insert(warning).second) {
      session.notice(call::Level::warning, warning);
    }
  }

  /// Each time, so that an edited skill or prompt needs no restart.
  Task<> readLibrary() {
    std::vector<Shelf> shelves = roster().shelves();
    std::erase_if(shelves, [](const Shelf& shelf) { return !isStocked(shelf); });
    if (shelves.empty()) {
      library = {};
      skillTool.reset();
      co_return;
    }
    const Bounds bounds{services.files.roots(), services.files.sensitive()};
    library = co_await async::offload([&] { return Library::read(shelves, bounds); });
    skillTool = library.skills.empty() ? nullptr : makeSkillTool(library.skills, bounds);
  }

  Task<> startAndSettle(std::vector<Program*> programs, std::stop_token stop) {
    for (Program* program : programs) program->start();
    for (Program* program : programs) co_await program->settle(stop);
  }

  /// A program that is slow or broken delays one turn of a session, and only for a while.
  Task<> awaitFirstStarts(call::SessionContext& session, std::stop_token stop) {
    std::vector<Program*> awaited = roster().programs(&session);
    // Nothing else would try again one that only hears events.
    for (Program* program : awaited) {
      if (program->failure()) program->start();
    }
    std::erase_if(awaited, [](const Program* program) { return program->everStarted(); });
    if (awaited.empty()) co_return;
    const async::Deadline grace(stop, startGrace);
    std::set<const Program*>& late = sessions[session.id()].late;
    for (Program* program : awaited) program->start();
    for (Program* program : awaited) {
      try {
        if (!late.contains(program)) co_await program->settle(grace.token());
      } catch (const Cancelled&) {
        async::throwIfCancelled(stop);
        late.insert(program);
        warnOnce(session,
                 program->spec().label() + " is slow to start. Its tools join when it is ready.");
      }
    }
  }

  Task<> startGuards(std::stop_token stop) {
    std::vector<Program*> guards;
    for (const auto& extension : roster().extensions()) {
      if (extension->guards() && !extension->everStarted()) guards.push_back(extension.get());
    }
    co_await startAndSettle(std::move(guards), std::move(stop));
  }

  const Extension* takerOf(const call::SessionContext& session, const std::string& tool) {
    for (const auto& extension : roster().extensions()) {
      if (!extension->desk().allows(session, tool)) return extension.get();
    }
    return nullptr;
  }

  Task<std::optional<policy::Verdict>> judge(const call::Call& call, const policy::Intent& intent) {
    roster().requireWhole();
    std::optional<policy::Verdict> tightest;
    for (const auto& extension : roster().extensions()) {
      if (!extension->guards()) continue;
      std::optional<policy::Verdict> verdict = co_await extension->judge(call, intent);
      if (verdict && verdict->decision == config::Decision::deny) co_return verdict;
      if (!tightest) tightest = std::move(verdict);
    }
    // It may have been taken away since this step's tools were listed.
    if (const Extension* taker = takerOf(call.session, call.name)) {
      tightest = {config::Decision::deny, taker->spec().label() + " has taken this tool away."};
    }
    co_return tightest;
  }
};

Extensions::Extensions(const Services& services) : state_(new State{.services = services}) {}

Extensions::~Extensions() = default;

Task<std::vector<PromptSummary>> Extensions::prompts() {
  co_await state_->readLibrary();
  std::vector<PromptSummary> summaries;
  for (const PromptTemplate& prompt : state_->library.prompts) {
    summaries.push_back({prompt.name, prompt.description});
  }
  co_return summaries;
}

Task<std::string> Extensions::expandPrompt(std::string text) {
  const std::string_view typed = trim(text);
  if (!typed.starts_with('/')) co_return text;
  const size_t end = std::min(typed.find_first_of(" \t\r\n"), typed.size());
  co_await state_->readLibrary();
  for (const PromptTemplate& prompt : state_->library.prompts) {
    if (prompt.name == typed.substr(1, end - 1))
      co_return fillTemplate(prompt.body, trim(typed.substr(end)));
  }
  co_return text;
}

Task<std::vector<config::Check>> Extensions::checks() {
  using Status = config::Check::Status;
  Roster& roster = state_->roster();
  const std::vector<Program*> programs = roster.programs(nullptr);
  co_await state_->startAndSettle(programs, std::stop_token());
  co_await state_->readLibrary();

  std::vector<config::Check> checks;
  if (const config::TeamPolicy& team = state_->services.settings.team;
      !team.file.empty() && state_->services.settings.errors.empty()) {
    checks.push_back({"team policy", Status::ok, team.file.string() + " caps the settings."});
  }
  for (const std::string& fault : roster.faults())
    checks.push_back({"packages", Status::fault, fault});
  for (const Program* program : programs) {
    checks.push_back(checkOfProgram(*program));
    const std::string name = checks.back().name;
    for (const std::string& warning : program->warnings())
      checks.push_back({name, Status::warning, warning});
  }
  const Library& library = state_->library;
  if (!library.skills.empty() || !library.prompts.empty()) {
    checks.push_back({"skills", Status::ok,
                      fmt::format("{} skill(s) and {} prompt(s).", library.skills.size(),
                                  library.prompts.size())});
  }
  for (const std::string& warning : library.warnings)
    checks.push_back({"skills", Status::warning, warning});
  co_return checks;
}

void Extensions::addMcpServers(call::SessionContext& session, const Json& servers) {
  config::requireValidPrograms({{"mcpServers", servers}});
  const config::TeamPolicy& team = state_->services.settings.team;
  for (ProgramSpec& spec : decodePrograms(Kind::mcpServer, servers)) {
    const std::string label = spec.label();
    if (!team.mcp) {
      state_->warnOnce(session, config::teamRefusal(team, "turns MCP servers off"));
    } else if (!state_->roster().addServer(session, std::move(spec))) {
      state_->warnOnce(session, label + " is known already, so the editor's entry is not used.");
    }
  }
}

Task<> Extensions::awaitTool(call::SessionContext& session, std::string name,
                             std::stop_token stop) {
  if (name == skillToolName) co_await state_->readLibrary();
  std::vector<Program*> owners = state_->roster().programs(&session);
  std::erase_if(owners, [&](const Program* program) {
    return program->everStarted() || !name.starts_with(program->spec().toolPrefix());
  });
  try {
    co_await state_->startAndSettle(std::move(owners), stop);
    co_await state_->startGuards(stop);
  } catch (const Cancelled&) {
    // The pipeline gives the call its result.
    co_return;
  }
}

Task<call::Toolset> Extensions::tools(call::SessionContext* session, call::Toolset builtIn,
                                      std::stop_token stop) {
  Roster& roster = state_->roster();
  std::vector<Program*> programs = roster.programs(session);
  if (session == nullptr) {
    co_await state_->readLibrary();
    co_await state_->startAndSettle(programs, stop);
  }
  const std::vector<McpServer*> servers = roster.servers(session);
  for (McpServer* server : servers) co_await server->refreshTools(stop);

  call::Toolset all = std::move(builtIn);
  for (const auto& extension : roster.extensions()) extension->replaceIn(all);
  if (state_->skillTool) all.push_back(state_->skillTool);
  std::set<std::string_view> names;
  for (const Program* program : programs) {
    for (const auto& tool : program->tools()) {
      if (names.insert(tool->spec().name).second) all.push_back(tool);
    }
  }
  if (session == nullptr) co_return all;

  for (const Program* program : programs) {
    if (const std::optional<Failure>& failure = program->failure())
      state_->warnOnce(*session, failure->what());
    for (const std::string& warning : program->warnings()) state_->warnOnce(*session, warning);
  }
  std::erase_if(all, [&](const auto& tool) {
    return state_->takerOf(*session, tool->spec().name) != nullptr;
  });
  co_return all;
}

Task<std::string> Extensions::beforeTurn(call::SessionContext& session, std::stop_token stop) {
  Roster& roster = state_->roster();
  roster.requireWhole();
  co_await state_->awaitFirstStarts(session, stop);
  co_await state_->readLibrary();
  for (const std::string& warning : state_->library.warnings) state_->warnOnce(session, warning);

  std::vector<std::string> parts = {state_->library.skillListing()};
  for (const auto& extension : roster.extensions()) {
    std::string added = co_await extension->beforeTurn(session, stop);
    parts.push_back(std::move(added));
  }
  std::erase(parts, "");
  co_return join(parts, "\n\n");
}

Task<std::optional<policy::Verdict>> Extensions::beforeCall(const call::Call& call,
                                                            const policy::Intent& intent) {
  std::optional<policy::Verdict> verdict;
  try {
    verdict = co_await state_->judge(call, intent);
  } catch (const Failure& failure) {
    async::throwIfCancelled(call.stop);
    verdict = {config::Decision::deny,
               fmt::format("No call runs unchecked, and its check failed. {}", failure.what())};
    state_->sessions[call.session.id()].stopped.insert(call.id);
  }
  co_return verdict;
}

Task<Json> Extensions::afterCall(const call::Call& call, Json result) {
  const bool stopped = state_->sessions[call.session.id()].stopped.erase(call.id) > 0;
  if (stopped || !filtersResults()) co_return result;
  // A cancelled command still has output, which must be filtered too.
  const std::stop_token never;
  async::Deadline patience(never);
  const auto hurry = [&] { patience.restart(cancelGrace); };
  const std::stop_callback onStop(call.stop, hurry);
  const bool succeeded = result["ok"].boolean();
  try {
    for (const auto& extension : state_->roster().extensions()) {
      co_await extension->filter(call, result, patience.token());
    }
  } catch (const Failure& failure) {
    async::throwIfCancelled(call.stop);
    throw Failure(Fault::denied,
                  fmt::format("The call {}, but its result is withheld, as it could not "
                              "be checked. {}",
                              succeeded ? "ran" : "failed", failure.what()));
  }
  co_return result;
}

bool Extensions::filtersResults() const {
  const auto& all = state_->roster().extensions();
  return std::any_of(all.begin(), all.end(),
                     [](const auto& one) { return one->mayHook("tool_result"); });
}

void Extensions::onEvent(call::SessionContext& session, const events::Event& event) {
  for (const auto& extension : state_->roster().extensions()) {
    // A session that has had a turn is sure to be closed, so may be remembered.
    if (event.type == "turn.started") extension->desk().admit(session);
    extension->tell(session, event);
  }
}

Task<> Extensions::closeSession(call::SessionContext& session) {
  state_->sessions.erase(session.id());
  if (state_->loaded) co_await state_->loaded->closeSession(session);
}

Task<> Extensions::shutdown() {
  if (state_->loaded) co_await state_->loaded->close();
}

}  // namespace lockstep::extensions
