#include "server/extensions/mcp/server.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/async/scope.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "base/url.hpp"
#include "protocol/lsp_types.hpp"
#include "server/config/team.hpp"
#include "server/edits/files.hpp"
#include "server/extensions/connection/launch.hpp"
#include "server/extensions/connection/process_connection.hpp"
#include "server/extensions/foreign_text.hpp"
#include "server/extensions/foreign_tool.hpp"
#include "server/extensions/mcp/content.hpp"
#include "server/extensions/mcp/elicitation.hpp"
#include "server/extensions/mcp/http_connection.hpp"
#include "server/extensions/mcp/resources.hpp"

namespace lockstep::extensions {
namespace {

constexpr size_t mostListPages = 1000;
constexpr size_t mostListedBytes = size_t{16} << 20;
constexpr std::chrono::seconds relistTimeout{10};
constexpr std::chrono::seconds discoverTimeout{5};
constexpr std::chrono::minutes formTimeout{30};
constexpr size_t mostFormsInACall = 8;
constexpr int mostRoundTrips = 16;
/// Progress restarts a call's timeout, up to this many times its length in all.
constexpr int mostTimeoutsWithProgress = 10;

/// The revisions that begin with `initialize`, the newest first.
const std::vector<std::string>& mcpVersions() {
  static const std::vector<std::string> versions = {"2025-11-25", "2025-06-18", "2025-03-26",
                                                    "2024-11-05"};
  return versions;
}

Connection::Options mcpOptions() {
  return {.dialect = {.cancelMethod = "notifications/cancelled",
                      .cancelIdMember = "requestId",
                      .lenient = true,
                      .unknownMethodAdvice = "Lockstep offers only ping, roots/list and "
                                             "elicitation/create."},
          // Many servers print a banner or a log where only messages belong.
          .toleratedGarbage = 100};
}

std::shared_ptr<Connection> connectOverHttp(const ProgramSpec& spec, const Services& services) {
  const config::Settings& settings = services.settings;
  settings.requireValid();
  if (!Url::parse(spec.url).isHttp()) {
    throw Failure(Fault::invalidArguments, "Its `url` must start with http:// or https://.");
  }
  config::requireUrl(settings.team, spec.url);
  return std::make_shared<HttpConnection>(spec, services, mcpOptions());
}

Task<Json> answerPing(const JsonReader& /*params*/, std::stop_token /*stop*/) {
  co_return Json::object();
}

}  // namespace

Task<std::shared_ptr<Connection>> McpServer::connect(const ProgramSpec& resolved,
                                                     std::stop_token stop) {
  std::shared_ptr<Connection> connection;
  if (resolved.argv.empty()) {
    connection = connectOverHttp(resolved, services());
  } else {
    auto process = co_await launchProgram(resolved, services(), std::move(stop));
    connection = connectToProcess(std::move(process), mcpOptions());
  }
  protocol::Peer& server = connection->peer();
  server.onRequest("ping", answerPing);
  server.onRequest("roots/list", [this](const JsonReader&, auto) { return listRoots(); });
  server.onNotification("notifications/tools/list_changed",
                        [this](const JsonReader&) { toolsChanged_ = true; });
  server.onRequest("elicitation/create", [this](const JsonReader& params, std::stop_token asked) {
    return elicitForLatestCall(params.json(), std::move(asked));
  });
  server.onNotification("notifications/prompts/list_changed",
                        [this](const JsonReader&) { promptsChanged_ = true; });
  // Either list may have changed while nothing listened.
  server.onNotification("notifications/subscriptions/acknowledged",
                        [this](const JsonReader&) { toolsChanged_ = promptsChanged_ = true; });
  server.onNotification("notifications/progress",
                        [this](const JsonReader& params) { onProgress(params.json()); });
  co_return connection;
}

/// Over HTTP the stateless revision is tried first. On standard streams it is tried last, since
/// some older servers exit if their first message is not `initialize`.
Task<> McpServer::handshake(Connection& connection, std::stop_token stop) {
  auto* overHttp = dynamic_cast<HttpConnection*>(&connection);
  stateless_ = false;
  promptsChanged_ = true;
  if (overHttp != nullptr) co_await discover(connection, stop);
  std::optional<protocol::RpcError> refusal;
  try {
    if (!stateless_) co_await initialize(connection, stop);
  } catch (const protocol::RpcError& error) {
    refusal = error;
  }
  if (refusal && overHttp == nullptr) co_await discover(connection, stop);
  if (refusal && !stateless_) throw protocol::RpcError(*refusal);

  if (capabilities_["tools"]["listChanged"].boolean() ||
      capabilities_["prompts"]["listChanged"].boolean()) {
    if (stateless_) connection.spawn(subscribe(connection));
    if (!stateless_ && overHttp != nullptr) overHttp->listen();
  }
  try {
    co_await listTools(connection, stop);
  } catch (const protocol::RpcError&) {
    // Small servers often have tools without saying so; having none is not an error.
    if (!capabilities_["tools"].isNull()) throw;
  }
}

/// An older server may answer with any error, or not at all.
Task<> McpServer::discover(Connection& connection, std::stop_token stop) {
  const async::Deadline limit(stop,
                              std::max<async::Duration>(spec().startTimeout / 3, discoverTimeout));
  Json answer;
  try {
    answer = co_await connection.peer().request(
        "server/discover", withStatelessMetadata(Json::object()), limit.token());
  } catch (const std::runtime_error&) {
    async::throwIfCancelled(stop);
  }
  const Json::Array& versions = answer["supportedVersions"].items();
  stateless_ = std::ranges::find(versions, Json(statelessVersion)) != versions.end();
  if (!stateless_) co_return;
  capabilities_ = answer["capabilities"];
  if (auto* overHttp = dynamic_cast<HttpConnection*>(&connection))
    overHttp->setProtocolVersion(std::string(statelessVersion));
}

Task<> McpServer::initialize(Connection& connection, std::stop_token stop) {
  const Json hello{{"protocolVersion", mcpVersions().front()},
                   {"capabilities", {{"roots", Json::object()}, {"elicitation", Json::object()}}},
                   {"clientInfo", clientInfo()}};
  const Json answer = co_await connection.peer().request("initialize", hello, stop);
  const std::string& version = answer["protocolVersion"].text();
  if (std::find(mcpVersions().begin(), mcpVersions().end(), version) == mcpVersions().end()) {
    throw Failure(Fault::unsupported,
                  fmt::format("speaks MCP \"{}\", and Lockstep speaks {}, {}.",
                              plainLine(version, 40), statelessVersion, join(mcpVersions(), ", ")));
  }
  capabilities_ = answer["capabilities"];
  if (auto* overHttp = dynamic_cast<HttpConnection*>(&connection))
    overHttp->setProtocolVersion(version);
  co_await connection.peer().deliver("notifications/initialized", Json::object(), stop);
}

/// The request stays open, and the changes arrive as notifications meanwhile.
Task<> McpServer::subscribe(Connection& connection) {
  const std::stop_token ended = connection.endToken();
  const Json wanted{{"notifications", {{"toolsListChanged", true}, {"promptsListChanged", true}}}};
  for (std::chrono::seconds pause{1};; pause = std::min(pause * 2, std::chrono::seconds(60))) {
    try {
      if (pause.count() > 1) co_await async::sleep(pause, ended);
      co_await connection.peer().request("subscriptions/listen", withStatelessMetadata(wanted),
                                         ended);
    } catch (const protocol::RpcError&) {
      co_return;
    } catch (const Failure&) {
      if (connection.ended()) co_return;
    }
  }
}

std::string McpServer::pingMethod() const { return stateless_ ? "server/discover" : "ping"; }

Json McpServer::withMetadata(Json params) const {
  return stateless_ ? withStatelessMetadata(std::move(params)) : std::move(params);
}

/// Stops at the page that takes the list past `most`.
Task<Json::Array> McpServer::listAll(Connection& connection, std::string method, std::string member,
                                     size_t most, std::stop_token stop) {
  Json::Array listed;
  Json params = Json::object();
  size_t bytes = 0;
  for (size_t pages = 1; listed.size() <= most; ++pages) {
    const Json page = co_await connection.peer().request(method, withMetadata(params), stop);
    bytes += page[member].dump().size();
    listed.insert(listed.end(), page[member].items().begin(), page[member].items().end());
    const Json& cursor = page["nextCursor"];
    if (cursor.text().empty()) break;
    if (cursor == params["cursor"] || pages == mostListPages || bytes > mostListedBytes) {
      throw Failure(
          Fault::tooLarge,
          fmt::format(
              "lists its {} without end: over {} pages or {} MiB, or a cursor that repeats.",
              member, mostListPages, mostListedBytes >> 20));
    }
    params.set("cursor", cursor);
  }
  co_return listed;
}

Task<> McpServer::listTools(Connection& connection, std::stop_token stop) {
  toolsChanged_ = false;
  Json::Array listed = co_await listAll(connection, "tools/list", "tools", maxForeignTools, stop);
  // Such a tool refuses a plain call.
  std::erase_if(listed,
                [](const Json& tool) { return tool["execution"]["taskSupport"] == "required"; });
  std::vector<std::string> warnings;
  if (auto* overHttp = dynamic_cast<HttpConnection*>(&connection);
      overHttp != nullptr && stateless_) {
    std::vector<std::string> invalid;
    overHttp->setMirrored(takeMirroredArguments(listed, invalid));
    if (!invalid.empty()) {
      warnings.push_back(
          fmt::format("{} lists tools that are left out for a bad `x-mcp-header`: {}.",
                      spec().label(), plainLine(join(invalid, ", "), 400)));
    }
  }
  const ToolRunner run = [this](const std::string& ownName, const call::Call& call) {
    return callTool(ownName, call);
  };
  call::Toolset offered = foreignTools(*this, listed, run, warnings);
  setTools(std::move(offered), std::move(warnings));
}

Task<> McpServer::refreshTools(std::stop_token stop) {
  if (!toolsChanged_ || !up()) co_return;
  const async::Deadline limit(stop, std::min<async::Duration>(spec().timeout, relistTimeout));
  try {
    const std::shared_ptr<Connection> connection = co_await ensureStarted(limit.token());
    co_await listTools(*connection, limit.token());
  } catch (const std::runtime_error& error) {
    if (stop.stop_requested()) {
      toolsChanged_ = true;
      throw Cancelled();
    }
    toolsChanged_ = false;
    const std::string reason =
        limit.expired() ? "it did not answer in time." : plainText(error.what(), maxErrorBytes);
    setTools(tools(),
             {namedFailure(Fault::ioError, "did not list its changed tools: " + reason).what()});
  }
}

/// Not through `request`: a server that is only busy must not be taken for stuck.
Task<Json::Array> McpServer::listOnRequest(std::string method, std::string member, size_t most,
                                           std::stop_token stop) {
  const std::shared_ptr<Connection> connection = co_await ensureStarted(stop);
  const async::Deadline limit(stop, std::min<async::Duration>(spec().timeout, relistTimeout));
  try {
    Json::Array listed = co_await listAll(*connection, method, member, most, limit.token());
    listed.resize(std::min(listed.size(), most));
    co_return listed;
  } catch (const std::runtime_error& error) {
    async::throwIfCancelled(stop);
    if (dynamic_cast<const ConnectionExpired*>(&error) != nullptr) connection->end(error.what());
    throw namedFailure(Fault::ioError,
                       fmt::format("did not list its {}: {}", member,
                                   limit.expired() ? "it did not answer in time."
                                                   : plainText(error.what(), maxErrorBytes)));
  }
}

Task<> McpServer::refreshPrompts(std::stop_token stop) {
  if (!promptsChanged_ || !capabilities_.contains("prompts")) co_return;
  const Json::Array listed = co_await listOnRequest("prompts/list", "prompts", mostPrompts, stop);
  promptsChanged_ = false;
  prompts_ = decodePrompts(spec().toolPrefix(), listed);
}

Task<Expansion> McpServer::getPrompt(McpPrompt prompt, std::string arguments,
                                     std::stop_token stop) {
  Json params{{"name", prompt.ownName}, {"arguments", prompt.bind(arguments)}};
  RunningCall running(nullptr, stop);
  const Json answer = co_await exchange("prompts/get", std::move(params), running);
  co_return expansionOfPrompt(prompt.name, answer);
}

Task<> McpServer::refreshResources(std::stop_token stop) {
  if (!capabilities_.contains("resources")) co_return;
  const Json::Array listed =
      co_await listOnRequest("resources/list", "resources", mostResources, stop);
  resources_ = summariseResources(spec().name, listed);
}

Task<Attached> McpServer::readResource(std::string uri, std::stop_token stop) {
  const std::string name = fmt::format("{}:{}", spec().name, uri);
  if (uri.empty()) {
    Json::Array listed = co_await listOnRequest("resources/list", "resources", mostResources, stop);
    co_return attachedResourceList(name, listed);
  }
  Json params{{"uri", uri}};
  RunningCall running(nullptr, stop);
  const Json answer = co_await exchange("resources/read", std::move(params), running);
  co_return attachedResource(name, answer["contents"].items());
}

Task<call::Result> McpServer::callTool(const std::string& ownName, const call::Call& call) {
  RunningCall running(&call, call.stop);
  const int64_t token = ++lastToken_;
  Json params{
      {"name", ownName}, {"arguments", call.arguments}, {"_meta", {{"progressToken", token}}}};
  running_[token] = &running;
  Json answer =
      co_await async::finally(exchange("tools/call", std::move(params), running), endCall(token));
  co_return co_await resultOfMcpCall(std::move(answer), call.stop);
}

/// Withdraws a question that the server has left open.
Task<> McpServer::endCall(int64_t token) {
  RunningCall& running = *running_.extract(token).mapped();
  running.deadline.stop();
  const async::Mutex::Guard withdrawn = co_await running.asking.lock();
}

/// A stateless server that needs input answers with its own requests, and is then asked again.
Task<Json> McpServer::exchange(std::string method, Json params, RunningCall& running) {
  Json inputs;
  for (int round = 0; round < mostRoundTrips; ++round) {
    Json answer = co_await request(method, params, running.deadline, inputs);
    if (!answer.isObject())
      throw namedFailure(Fault::ioError, "gave a result that is not an object.");
    if (answer["resultType"] != "input_required") co_return answer;
    inputs = Json::object();
    if (answer.contains("requestState")) inputs.set("requestState", answer["requestState"]);
    for (const Json::Member& wanted : answer["inputRequests"].members()) {
      Json response = co_await provideInput(wanted.value, running);
      inputs.edit("inputResponses").set(wanted.key, std::move(response));
    }
  }
  throw namedFailure(Fault::ioError,
                     fmt::format("still wanted more input after {} rounds.", mostRoundTrips));
}

Task<Json> McpServer::provideInput(const Json& wanted, RunningCall& running) {
  if (wanted["method"] == "roots/list") return listRoots();
  if (wanted["method"] == "elicitation/create")
    return elicit(wanted["params"], running, std::stop_token());
  throw namedFailure(Fault::unsupported, fmt::format("needs {}, which Lockstep does not offer.",
                                                     plainLine(wanted["method"].text(), 80)));
}

/// The older revisions do not say which call a question belongs to.
Task<Json> McpServer::elicitForLatestCall(Json params, std::stop_token stop) {
  for (auto next = running_.rbegin(); next != running_.rend(); ++next) {
    if (!next->second->asking.locked())
      co_return co_await elicit(std::move(params), *next->second, std::move(stop));
  }
  co_return unansweredForm();
}

Task<Json> McpServer::elicit(Json params, RunningCall& running, std::stop_token stop) {
  if (running.call == nullptr || ++running.forms > mostFormsInACall) co_return unansweredForm();
  const async::Mutex::Guard alone = co_await running.asking.lock();
  async::Deadline limit(running.deadline.token(), formTimeout);
  const auto withdraw = [&] { limit.stop(); };
  const std::stop_callback onStop(stop, withdraw);
  // The call's own timeout is paused while the user is being asked.
  running.deadline.restart(formTimeout + spec().timeout);
  const ScopeExit resume([&] { running.deadline.restart(spec().timeout); });
  try {
    Json answer = co_await askForForm(*running.call, spec().label(), params, limit.token());
    services().redactor.redact(answer);
    co_return answer;
  } catch (const Cancelled&) {
    if (!limit.expired()) throw;
  }
  co_return unansweredForm();
}

Task<Json> McpServer::listRoots() const {
  Json roots = Json::array();
  for (const Path& root : services().files.roots().paths()) {
    roots.push({{"uri", protocol::uriOfPath(root)}, {"name", root.filename().string()}});
  }
  Json result{{"roots", std::move(roots)}};
  co_return result;
}

void McpServer::onProgress(const Json& params) {
  const auto found = running_.find(params["progressToken"].integer());
  if (found == running_.end()) return;
  RunningCall& running = *found->second;
  const auto spent = std::chrono::steady_clock::now() - running.since;
  if (spent < spec().timeout * (mostTimeoutsWithProgress - 1) && !running.asking.locked())
    running.deadline.restart(spec().timeout);
  if (params["message"].text().empty()) return;
  running.call->session.stream(call::DeltaKind::output,
                               plainLine(params["message"].text(), 500) + "\n", running.call->id);
}

}  // namespace lockstep::extensions
