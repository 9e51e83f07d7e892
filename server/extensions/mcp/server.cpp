#include "server/extensions/mcp/server.hpp"

#include <fmt/core.h>

#include <algorithm>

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
#include "server/extensions/mcp/http_connection.hpp"

namespace lockstep::extensions {
namespace {

constexpr size_t mostToolPages = 1000;
constexpr size_t mostListedBytes = size_t{16} << 20;
constexpr std::chrono::seconds relistTimeout{10};
/// Progress restarts a call's timeout, up to this many times its length in all.
constexpr int mostTimeoutsWithProgress = 10;

/// The newest first.
const std::vector<std::string>& mcpVersions() {
  static const std::vector<std::string> versions = {"2025-11-25", "2025-06-18", "2025-03-26",
                                                    "2024-11-05"};
  return versions;
}

Connection::Options mcpOptions() {
  return {.dialect = {.cancelMethod = "notifications/cancelled",
                      .cancelIdMember = "requestId",
                      .lenient = true,
                      .unknownMethodAdvice = "Lockstep offers only ping and roots/list."},
          // Many servers print a banner or a log where only messages belong.
          .toleratedGarbage = 100};
}

std::shared_ptr<Connection> connectOverHttp(const ProgramSpec& spec,
                                            const config::Settings& settings) {
  settings.requireValid();
  if (!Url::parse(spec.url).isHttp()) {
    throw Failure(Fault::invalidArguments, "Its `url` must start with http:// or https://.");
  }
  config::requireUrl(settings.team, spec.url);
  return std::make_shared<HttpConnection>(spec, mcpOptions());
}

Task<Json> answerPing(const JsonReader& /*params*/, std::stop_token /*stop*/) {
  co_return Json::object();
}

}  // namespace

Task<std::shared_ptr<Connection>> McpServer::connect(const ProgramSpec& resolved,
                                                     std::stop_token stop) {
  std::shared_ptr<Connection> connection;
  if (resolved.argv.empty()) {
    connection = connectOverHttp(resolved, services().settings);
  } else {
    auto process = co_await launchProgram(resolved, services(), std::move(stop));
    connection = connectToProcess(std::move(process), mcpOptions());
  }
  protocol::Peer& server = connection->peer();
  server.onRequest("ping", answerPing);
  server.onRequest("roots/list", [this](const JsonReader&, auto) { return listRoots(); });
  server.onNotification("notifications/tools/list_changed",
                        [this](const JsonReader&) { toolsChanged_ = true; });
  server.onNotification("notifications/progress",
                        [this](const JsonReader& params) { onProgress(params.json()); });
  co_return connection;
}

Task<> McpServer::handshake(Connection& connection, std::stop_token stop) {
  const Json hello{{"protocolVersion", mcpVersions().front()},
                   {"capabilities", {{"roots", Json::object()}}},
                   {"clientInfo", {{"name", "lockstep"}, {"version", LOCKSTEP_VERSION}}}};
  const Json answer = co_await connection.peer().request("initialize", hello, stop);
  const std::string& version = answer["protocolVersion"].text();
  if (std::find(mcpVersions().begin(), mcpVersions().end(), version) == mcpVersions().end()) {
    throw Failure(Fault::unsupported,
                  fmt::format("speaks MCP \"{}\", and Lockstep speaks {}.", plainLine(version, 40),
                              join(mcpVersions(), ", ")));
  }
  auto* overHttp = dynamic_cast<HttpConnection*>(&connection);
  if (overHttp != nullptr) overHttp->setProtocolVersion(version);
  co_await connection.peer().deliver("notifications/initialized", Json::object(), stop);

  const Json& toolsOffered = answer["capabilities"]["tools"];
  if (overHttp != nullptr && toolsOffered["listChanged"].boolean()) overHttp->listen();
  try {
    co_await listTools(connection, stop);
  } catch (const protocol::RpcError&) {
    // Small servers often have tools without saying so; having none is not an error.
    if (!toolsOffered.isNull()) throw;
  }
}

Task<> McpServer::listTools(Connection& connection, std::stop_token stop) {
  toolsChanged_ = false;
  Json::Array listed;
  Json params = Json::object();
  size_t bytes = 0;
  for (size_t pages = 1; listed.size() <= maxForeignTools; ++pages) {
    const Json page = co_await connection.peer().request("tools/list", params, stop);
    for (const Json& tool : page["tools"].items()) {
      bytes += tool.dump().size();
      // Such a tool refuses a plain call.
      if (tool["execution"]["taskSupport"] != "required") listed.push_back(tool);
    }
    const Json& cursor = page["nextCursor"];
    if (cursor.text().empty()) break;
    if (cursor == params["cursor"] || pages == mostToolPages || bytes > mostListedBytes) {
      throw Failure(
          Fault::tooLarge,
          fmt::format(
              "lists its tools without end: over {} pages or {} MiB, or a cursor that repeats.",
              mostToolPages, mostListedBytes >> 20));
    }
    params.set("cursor", cursor);
  }
  const ToolRunner run = [this](const std::string& ownName, const call::Call& call) {
    return callTool(ownName, call);
  };
  std::vector<std::string> warnings;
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

Task<call::Result> McpServer::callTool(const std::string& ownName, const call::Call& call) {
  async::Deadline deadline(call.stop);
  const int64_t token = ++lastToken_;
  running_[token] = {&call, &deadline, std::chrono::steady_clock::now()};
  const ScopeExit forget([&] { running_.erase(token); });
  Json params{
      {"name", ownName}, {"arguments", call.arguments}, {"_meta", {{"progressToken", token}}}};
  Json answer = co_await request("tools/call", std::move(params), deadline);
  if (!answer.isObject())
    throw namedFailure(Fault::ioError, "gave a result that is not an object.");
  co_return co_await resultOfMcpCall(std::move(answer), call.stop);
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
  const RunningCall& running = found->second;
  const auto spent = std::chrono::steady_clock::now() - running.since;
  if (spent < spec().timeout * (mostTimeoutsWithProgress - 1))
    running.deadline->restart(spec().timeout);
  if (params["message"].text().empty()) return;
  running.call->session.stream(call::DeltaKind::output,
                               plainLine(params["message"].text(), 500) + "\n", running.call->id);
}

}  // namespace lockstep::extensions
