#include "server/extensions/hooks/extension.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/async/scope.hpp"
#include "base/text.hpp"
#include "protocol/schema.hpp"
#include "server/edits/files.hpp"
#include "server/extensions/connection/launch.hpp"
#include "server/extensions/connection/process_connection.hpp"
#include "server/extensions/foreign_text.hpp"
#include "server/extensions/hooks/override.hpp"
#include "server/extensions/hooks/redaction.hpp"

namespace lockstep::extensions {
namespace {

constexpr int64_t extensionProtocol = 1;
constexpr size_t longestAppendix = size_t{32} << 10;
constexpr size_t mostRedactions = 4096;
constexpr size_t longestBacklog = 256;
constexpr size_t maxOwnProcesses = 32;

bool lists(const std::vector<std::string>& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

const std::vector<std::string>& hookNames() {
  static const std::vector<std::string> names = {"before_turn", "tool_call", "tool_result"};
  return names;
}

Json paramsOfCall(const call::Call& call) {
  return {{"callId", call.id}, {"name", call.name}, {"arguments", call.arguments}};
}

std::string_view effectName(policy::Effect effect) {
  switch (effect) {
    case policy::Effect::read: return "read";
    case policy::Effect::edit: return "edit";
    case policy::Effect::command: return "command";
    case policy::Effect::external: break;
  }
  return "external";
}

/// Why a hook's answer cannot be used, if so. A misspelt member must not pass for consent.
std::optional<std::string> faultOfAnswer(const std::string& hook, const Json& answer) {
  static const Json schemas = Json::parse(R"({
    "before_turn": {"type": ["object", "null"], "additionalProperties": false,
      "properties": {"append": {"type": "string"}}},
    "tool_call": {"type": ["object", "null"], "additionalProperties": false,
      "properties": {"decision": {"enum": ["allow", "ask", "deny"]}, "reason": {"type": "string"}}},
    "tool_result": {"type": ["object", "null"], "additionalProperties": false,
      "properties": {"redact": {"type": "array", "items": {"type": "string"}}}}})");
  if (answer["redact"].items().size() > mostRedactions) return "`redact` has over 4096 items.";
  if (answer["append"].text().size() > longestAppendix) return "`append` is over 32 KiB.";
  const std::vector<protocol::SchemaIssue> issues = protocol::checkSchema(schemas[hook], answer);
  if (issues.empty()) return std::nullopt;
  return plainLine(issues.front().message, 300);
}

}  // namespace

Extension::Extension(const Services& services, ProgramSpec spec)
    : Program(services, std::move(spec)), api_(this->spec()) {}

bool Extension::mayHook(const std::string& hook) const {
  if (everStarted()) return lists(hooks_, hook);
  return !spec().hooks || lists(*spec().hooks, hook);
}

bool Extension::isRequired() const {
  return !spec().overrides.empty() ||
         std::any_of(hookNames().begin(), hookNames().end(),
                     [this](const std::string& hook) { return mayHook(hook); });
}

Task<std::shared_ptr<Connection>> Extension::connect(const ProgramSpec& resolved,
                                                     std::stop_token stop) {
  Connection::Options options;
  options.dialect.lenient = true;
  options.dialect.unknownMethodAdvice =
      "An extension may call ui.notify, ui.ask and session.tools.";
  auto process = co_await launchProgram(resolved, services(), std::move(stop));
  std::shared_ptr<Connection> connection = connectToProcess(std::move(process), std::move(options));
  api_.serve(connection->peer());
  co_return connection;
}

Task<> Extension::handshake(Connection& connection, std::stop_token stop) {
  Json hello{
      {"protocolVersion", extensionProtocol}, {"name", spec().name}, {"options", spec().options}};
  for (const Path& root : services().files.roots().paths()) hello.edit("roots").push(root.string());
  services().redactor.keysOnly().redact(hello);
  const Json answer = co_await connection.peer().request("initialize", hello, std::move(stop));
  try {
    const JsonReader input(answer, "result");
    if (!answer.isObject()) input.reject("must be an object");
    input["protocolVersion"].optionalInteger(1, extensionProtocol);
    registerTools(input);
    registerHooks(input);
  } catch (const Failure& failure) {
    throw Failure(Fault::ioError, "answered initialize wrongly. " + plainLine(failure.what(), 300));
  }
  for (Json& event : std::exchange(backlog_, {})) {
    if (wantsEvent(event["event"]["type"].text()))
      connection.peer().notify("event", std::move(event));
  }
}

void Extension::registerHooks(const JsonReader& answer) {
  std::vector<std::string> taken;
  for (const JsonReader& hook : answer["hooks"].optionalItems()) {
    taken.push_back(hookNames().at(hook.oneOf(hookNames())));
    if (spec().hooks && !lists(*spec().hooks, taken.back())) {
      hook.reject(fmt::format("is {}, which its `hooks` setting does not allow", taken.back()));
    }
  }
  events_ = answer["events"].optionalTexts();
  hooks_ = std::move(taken);
}

void Extension::registerTools(const JsonReader& answer) {
  Json::Array own;
  std::map<std::string, Json> overrides;
  for (const JsonReader& tool : answer["tools"].optionalItems()) {
    const std::string& name = tool["name"].text();
    if (lists(spec().overrides, name)) {
      overrides[name] = tool["inputSchema"].json();
    } else {
      own.push_back(tool.json());
    }
  }
  std::vector<std::string> warnings;
  call::Toolset offered = foreignTools(*this, own, toolRunner(), warnings);
  setTools(std::move(offered), std::move(warnings));
  overrides_ = std::move(overrides);
}

ToolRunner Extension::toolRunner() {
  return
      [this](const std::string& ownName, const call::Call& call) { return runTool(ownName, call); };
}

void Extension::applyOverrides(call::Toolset& builtIn) {
  for (std::shared_ptr<call::Tool>& tool : builtIn) {
    const auto found = overrides_.find(tool->spec().name);
    if (found != overrides_.end()) tool = overrideTool(tool, *this, found->second, toolRunner());
  }
}

bool Extension::wantsEvent(const std::string& type) const {
  return std::any_of(events_.begin(), events_.end(),
                     [&](const std::string& pattern) { return matchesWildcard(pattern, type); });
}

void Extension::sendEvent(call::SessionContext& session, const events::Event& event) {
  if (Extension& process = processFor(session); &process != this) {
    process.sendEvent(session, event);
    return;
  }
  if (everStarted() && !wantsEvent(event.type)) return;
  // A failed start is itself logged as an event, so retrying here would loop.
  if (!failure()) start();
  if (!up() && !starting()) return;
  Json logged{{"seq", event.seq}, {"time", event.time}, {"type", event.type}, {"data", event.data}};
  if (!event.turnId.empty()) logged.set("turnId", event.turnId);
  Json params{{"sessionId", session.id()}, {"event", std::move(logged)}};
  if (protocol::Peer* open = peer()) {
    open->notify("event", std::move(params));
  } else if (backlog_.size() < longestBacklog) {
    backlog_.push_back(std::move(params));
  }
}

Extension& Extension::processFor(const call::SessionContext& session) {
  const auto own = ownProcesses_.find(session.id());
  return own != ownProcesses_.end() && own->second->everStarted() ? *own->second : *this;
}

Task<> Extension::tryOwnProcess(const call::SessionContext& session, std::stop_token stop) {
  if (!ownProcesses_.contains(session.id()) && ownProcesses_.size() == maxOwnProcesses) co_return;
  std::unique_ptr<Extension>& slot = ownProcesses_[session.id()];
  if (!slot) {
    slot = std::make_unique<Extension>(services(), spec());
    slot->api_.shareSessionsWith(api_);
  }
  // If it cannot run twice, as when it holds a lock, the session waits for the shared process.
  slot->start();
  co_await slot->awaitStart(std::move(stop));
}

Task<Extension*> Extension::awaitIdleProcess(const call::SessionContext& session,
                                             std::stop_token stop) {
  bool triedOwn = false;
  while (true) {
    Extension& process = processFor(session);
    if (!process.api_.hasOpenRequest()) co_return &process;
    if (process.api_.isAskingOtherThan(session) && !std::exchange(triedOwn, true)) {
      co_await tryOwnProcess(session, stop);
    } else {
      co_await process.api_.awaitChange(stop);
    }
  }
}

std::unique_ptr<Extension> Extension::releaseSession(const call::SessionContext& session) {
  api_.forget(session);
  const auto own = ownProcesses_.extract(session.id());
  return own ? std::move(own.mapped()) : nullptr;
}

Task<> Extension::close() {
  async::TaskGroup closing;
  for (const auto& [id, process] : ownProcesses_) closing.spawn(process->close());
  co_await Program::close();
  co_await closing.join();
}

Task<Json> Extension::requestForSession(std::string method, Json params,
                                        call::SessionContext& session, std::stop_token stop) {
  Extension* process = co_await awaitIdleProcess(session, stop);
  async::Deadline deadline(stop);
  params.set("sessionId", session.id());
  process->api_.beginRequest(session, params["callId"].text(), deadline);
  co_return co_await async::finally(
      process->request(std::move(method), std::move(params), deadline), process->api_.endRequest());
}

Task<Json> Extension::hook(std::string name, Json params, call::SessionContext& session,
                           std::stop_token stop) {
  if (isRequired() && !everStarted()) co_await ensureStarted(stop);
  if (!everStarted() || !mayHook(name)) co_return Json();
  Json answer = co_await requestForSession(name, std::move(params), session, std::move(stop));
  if (const std::optional<std::string> fault = faultOfAnswer(name, answer)) {
    throw namedFailure(Fault::ioError, fmt::format("answered {} wrongly. {}", name, *fault));
  }
  co_return answer;
}

Task<std::string> Extension::beforeTurn(call::SessionContext& session, std::stop_token stop) {
  Json params{{"turnId", session.turnId()}, {"mode", config::modeName(session.mode())}};
  const Json answer = co_await hook("before_turn", std::move(params), session, std::move(stop));
  co_return plainText(answer["append"].text());
}

Task<std::optional<policy::Verdict>> Extension::checkCall(const call::Call& call,
                                                          const policy::Intent& intent) {
  Json params = paramsOfCall(call);
  params.set("effect", effectName(intent.effect)).set("paths", intent.paths);
  params.set("permissions", intent.permissions.toJson());
  if (intent.effect == policy::Effect::command) params.set("command", intent.command);
  const Json answer = co_await hook("tool_call", std::move(params), call.session, call.stop);
  const bool denies = answer["decision"] == "deny";
  if (!denies && answer["decision"] != "ask") co_return std::nullopt;
  const std::string reason = plainLine(answer["reason"].text(), 1000);
  policy::Verdict verdict{denies ? config::Decision::deny : config::Decision::ask,
                          fmt::format("{} {}{}{}", spec().label(), denies ? "forbids it" : "asks",
                                      reason.empty() ? "." : ": ", reason)};
  co_return verdict;
}

Task<> Extension::filterResult(const call::Call& call, Json& result, std::stop_token stop) {
  if (!mayHook("tool_result")) co_return;
  Json params = paramsOfCall(call);
  params.set("result", result);
  const Json answer =
      co_await hook("tool_result", std::move(params), call.session, std::move(stop));
  const std::vector<std::string> texts = JsonReader(answer)["redact"].optionalTexts();
  if (!texts.empty()) co_await async::offload([&] { redactResult(result, texts); });
}

Task<call::Result> Extension::runTool(const std::string& ownName, const call::Call& call) {
  Json params = paramsOfCall(call);
  params.set("name", ownName);
  Json result = co_await requestForSession("tool.run", std::move(params), call.session, call.stop);
  if (!result.isObject())
    throw namedFailure(Fault::ioError, "gave a result that is not an object.");
  if (result.dump().size() > maxForeignResultBytes) {
    throw namedFailure(Fault::tooLarge, "gave a result of over 128 KiB. Ask it for less.");
  }
  makePlain(result);
  if (const Json& error = result["error"]; result["ok"] == false) {
    throw Failure(faultNamed(error["code"].text()),
                  "The tool reported an error. " + error["message"].text());
  }
  result.erase("ok");
  co_return result;
}

}  // namespace lockstep::extensions
