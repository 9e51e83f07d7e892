#include "server/extensions/extensions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "server/call/call_by_name.hpp"
#include "server/config/schema.hpp"
#include "server/config/team.hpp"
#include "server/edits/files.hpp"
#include "server/events/turn.hpp"
#include "server/extensions/library/markdown_file.hpp"
#include "server/extensions/library/skill_tool.hpp"
#include "server/extensions/mcp/lookup.hpp"
#include "server/extensions/mcp/oauth/store.hpp"
#include "server/extensions/registry.hpp"

namespace lockstep::extensions {
namespace {

/// How long a turn waits for tools. Those of a slower program join at a later step.
constexpr std::chrono::seconds startGrace{10};
/// How long `prompt/list` waits for MCP servers. An editor may be waiting to open its chat.
constexpr std::chrono::seconds promptListGrace{2};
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
    /// The warnings that the session has been shown.
    std::set<std::string> warned;
    /// Programs that did not start within `startGrace`. Later turns do not wait for them.
    std::set<const Program*> late;
    /// Calls denied because a hook failed. Their results skip `tool_result`, which would fail
    /// too and hide the reason.
    std::set<std::string> stopped;
  };

  Services services;
  std::optional<ProgramRegistry> loaded;
  Library library;
  /// Null without skills.
  std::shared_ptr<call::Tool> skillTool;
  std::map<std::string, SessionNotes> sessions;

  ProgramRegistry& registry() {
    if (!loaded) loaded.emplace(services);
    return *loaded;
  }

  void warnOnce(call::SessionContext& session, const std::string& warning) {
    if (sessions[session.id()].warned.insert(warning).second) {
      session.notice(call::Level::warning, warning);
    }
  }

  /// Called for each use, so that an edited skill or prompt needs no restart.
  Task<> readLibrary() {
    std::vector<LibraryFolder> libraryFolders = registry().libraryFolders();
    std::erase_if(libraryFolders,
                  [](const LibraryFolder& source) { return !hasSkillsOrPrompts(source); });
    if (libraryFolders.empty()) {
      library = {};
      skillTool.reset();
      co_return;
    }
    const ReadAccess access{services.files.roots(), services.files.locator.sensitive()};
    library = co_await async::offload([&] { return Library::read(libraryFolders, access); });
    skillTool = library.skills.empty() ? nullptr : makeSkillTool(library.skills, access);
  }

  Task<> startAndAwait(std::vector<Program*> programs, std::stop_token stop) {
    for (Program* program : programs) program->start();
    for (Program* program : programs) co_await program->awaitStart(stop);
  }

  /// A program that is slow or broken delays one turn of a session, and only for a while.
  Task<> awaitFirstStarts(call::SessionContext& session, std::stop_token stop) {
    std::vector<Program*> awaited = registry().programs(&session);
    // An extension that only listens to events is retried nowhere else.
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
        if (!late.contains(program)) co_await program->awaitStart(grace.token());
      } catch (const Cancelled&) {
        async::throwIfCancelled(stop);
        late.insert(program);
        warnOnce(session,
                 program->spec().label() + " is slow to start. Its tools join when it is ready.");
      }
    }
  }

  Task<> startRequired(std::stop_token stop) {
    std::vector<Program*> required;
    for (const auto& extension : registry().extensions()) {
      if (extension->isRequired() && !extension->everStarted()) required.push_back(extension.get());
    }
    co_await startAndAwait(std::move(required), std::move(stop));
  }

  const Extension* extensionHiding(const call::SessionContext& session, const std::string& tool) {
    for (const auto& extension : registry().extensions()) {
      if (!extension->api().allows(session, tool)) return extension.get();
    }
    return nullptr;
  }

  Task<std::optional<policy::Verdict>> checkCall(const call::Call& call,
                                                 const policy::Intent& intent) {
    registry().requirePackagesLoaded();
    std::optional<policy::Verdict> tightest;
    for (const auto& extension : registry().extensions()) {
      if (!extension->isRequired()) continue;
      std::optional<policy::Verdict> verdict = co_await extension->checkCall(call, intent);
      if (verdict && verdict->decision == config::Decision::deny) co_return verdict;
      if (!tightest) tightest = std::move(verdict);
    }
    // An extension may have hidden the tool since this step's tools were listed.
    if (const Extension* hider = extensionHiding(call.session, call.name)) {
      tightest = {config::Decision::deny, hider->spec().label() + " has taken this tool away."};
    }
    co_return tightest;
  }
};

Extensions::Extensions(const Services& services) : state_(new State{.services = services}) {}

Extensions::~Extensions() = default;

const Services& Extensions::services() const { return state_->services; }

void Extensions::learnTokens() const {
  oauth::redactAllLogins(state_->services.paths, state_->services.tokenRedactor);
}

void Extensions::settingsChanged(bool all) {
  if (state_->loaded) state_->loaded->reload(all);
}

Task<std::vector<PromptSummary>> Extensions::prompts() {
  co_await state_->readLibrary();
  std::vector<PromptSummary> summaries;
  for (const PromptTemplate& prompt : state_->library.prompts) {
    summaries.push_back({prompt.name, prompt.description});
  }
  const std::vector<McpServer*> servers = state_->registry().servers(nullptr);
  co_await gatherPrompts(servers, promptListGrace, std::stop_token());
  for (const McpServer* server : servers) {
    for (const McpPrompt& prompt : server->prompts())
      summaries.push_back({prompt.name, prompt.summary()});
  }
  co_return summaries;
}

Task<std::optional<Expansion>> Extensions::expandPrompt(call::SessionContext& session,
                                                        std::string text, std::stop_token stop) {
  const std::string_view typed = trim(text);
  if (!typed.starts_with('/')) co_return std::nullopt;
  const size_t end = std::min(typed.find_first_of(" \t\r\n"), typed.size());
  const std::string name(typed.substr(1, end - 1));
  const std::string arguments(trim(typed.substr(end)));
  co_await state_->readLibrary();
  for (const PromptTemplate& prompt : state_->library.prompts) {
    if (prompt.name == name) co_return Expansion{.text = fillTemplate(prompt.body, arguments)};
  }
  const std::vector<McpServer*> servers = state_->registry().servers(&session);
  if (servers.empty() || name.empty() || name.find('/') != std::string::npos)
    co_return std::nullopt;
  co_await state_->awaitFirstStarts(session, stop);
  co_return co_await expandMcpPrompt(servers, name, arguments, stop);
}

std::vector<std::string> Extensions::mentionedResources(const call::SessionContext& session,
                                                        std::string_view text) {
  std::vector<std::string> addresses;
  for (const McpServer* server : state_->registry().servers(&session))
    findMentions(text, server->spec().name, addresses);
  return addresses;
}

Task<> Extensions::refreshResources(std::stop_token stop) {
  return gatherResources(state_->registry().servers(nullptr), std::move(stop));
}

std::vector<ResourceSummary> Extensions::resources() {
  std::vector<ResourceSummary> all;
  for (const McpServer* server : state_->registry().servers(nullptr))
    all.insert(all.end(), server->resources().begin(), server->resources().end());
  return all;
}

Task<Attached> Extensions::readResource(const call::SessionContext& session, std::string address,
                                        std::stop_token stop) {
  return readMcpResource(state_->registry().servers(&session), std::move(address), std::move(stop));
}

Task<std::vector<config::Check>> Extensions::checks() {
  using Status = config::Check::Status;
  ProgramRegistry& registry = state_->registry();
  const std::vector<Program*> programs = registry.programs(nullptr);
  co_await state_->startAndAwait(programs, std::stop_token());
  co_await state_->readLibrary();

  std::vector<config::Check> checks;
  if (const config::TeamPolicy& team = state_->services.settings.team;
      !team.file.empty() && state_->services.settings.errors.empty()) {
    checks.push_back({"team policy", Status::ok, team.file.string() + " caps the settings."});
  }
  for (const std::string& fault : registry.faults())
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
    } else if (!state_->registry().addServer(session, std::move(spec))) {
      state_->warnOnce(session, label + " is known already, so the editor's entry is not used.");
    }
  }
}

Task<> Extensions::awaitTool(call::SessionContext& session, std::string name,
                             std::stop_token stop) {
  if (name == skillToolName) co_await state_->readLibrary();
  std::vector<Program*> owners = state_->registry().programs(&session);
  std::erase_if(owners, [&](const Program* program) {
    return program->everStarted() || !name.starts_with(program->spec().toolPrefix());
  });
  try {
    co_await state_->startAndAwait(std::move(owners), stop);
    co_await state_->startRequired(stop);
  } catch (const Cancelled&) {
    // The pipeline reports the cancellation as the call's result.
    co_return;
  }
}

Task<call::Toolset> Extensions::tools(call::SessionContext* session, call::Toolset builtIn,
                                      std::stop_token stop) {
  ProgramRegistry& registry = state_->registry();
  std::vector<Program*> programs = registry.programs(session);
  if (session == nullptr) {
    co_await state_->readLibrary();
    co_await state_->startAndAwait(programs, stop);
  }
  const std::vector<McpServer*> servers = registry.servers(session);
  for (McpServer* server : servers) co_await server->refreshTools(stop);

  call::Toolset all = std::move(builtIn);
  for (const auto& extension : registry.extensions()) extension->applyOverrides(all);
  if (state_->skillTool) all.push_back(state_->skillTool);
  std::set<std::string_view> names;
  for (const Program* program : programs) {
    for (const auto& tool : program->tools()) {
      if (names.insert(tool->spec().name).second) all.push_back(tool);
    }
  }
  if (session == nullptr) co_return all;

  if (std::ranges::any_of(servers, &McpServer::mayGainTools)) all.push_back(call::makeCallByName());
  for (const Program* program : programs) {
    if (const std::optional<Failure>& failure = program->failure())
      state_->warnOnce(*session, failure->what());
    for (const std::string& warning : program->warnings()) state_->warnOnce(*session, warning);
  }
  std::erase_if(all, [&](const auto& tool) {
    return state_->extensionHiding(*session, tool->spec().name) != nullptr;
  });
  co_return all;
}

Task<std::string> Extensions::beforeTurn(call::SessionContext& session, std::stop_token stop) {
  ProgramRegistry& registry = state_->registry();
  registry.requirePackagesLoaded();
  co_await state_->awaitFirstStarts(session, stop);
  co_await state_->readLibrary();
  for (const std::string& warning : state_->library.warnings) state_->warnOnce(session, warning);

  std::vector<std::string> parts = {state_->library.skillListing()};
  for (const auto& extension : registry.extensions()) {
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
    verdict = co_await state_->checkCall(call, intent);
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
  async::Deadline limit(never);
  const auto startGracePeriod = [&] { limit.restart(cancelGrace); };
  const std::stop_callback onStop(call.stop, startGracePeriod);
  const bool succeeded = result["ok"].boolean();
  try {
    for (const auto& extension : state_->registry().extensions()) {
      co_await extension->filterResult(call, result, limit.token());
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
  const auto& all = state_->registry().extensions();
  return std::any_of(all.begin(), all.end(),
                     [](const auto& one) { return one->mayHook("tool_result"); });
}

bool Extensions::hooksCalls() const {
  const auto checks = [](const auto& one) { return one->mayHook("tool_call"); };
  return filtersResults() || std::ranges::any_of(state_->registry().extensions(), checks);
}

void Extensions::onEvent(call::SessionContext& session, const events::Event& event) {
  for (const auto& extension : state_->registry().extensions()) {
    // Keeping a pointer to the session is safe from here: one that has had a turn always gets
    // `closeSession`.
    if (event.is<events::TurnStarted>()) extension->api().beginTurn(session);
    extension->sendEvent(session, event);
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
