#include "server/front/acp/agent.hpp"

#include <csignal>

#include "server/config/load.hpp"
#include "server/extensions/extensions.hpp"
#include "server/front/acp/client_editor.hpp"
#include "server/front/acp/messages.hpp"
#include "server/front/acp/relay.hpp"
#include "server/front/standard_streams.hpp"

namespace lockstep::acp {
namespace {

constexpr int acpVersion = 1;

/// One connection may hold sessions in several folders, each with its own settings.
class Folder final : public session::Listener {
 public:
  Folder(protocol::Peer& peer, const config::Paths& paths, const Path& root, const Json& fileAccess)
      : peer_(peer),
        host_(paths, config::loadSettings(paths, root), {root}, *this),
        editor_(peer, host_.project().files(), fileAccess["writeTextFile"].boolean()) {
    if (fileAccess["readTextFile"].boolean()) host_.project().files().setEditor(&editor_);
  }

  session::Host& host() { return host_; }
  ClientEditor& editor() { return editor_; }

  /// Events from before this call are not relayed.
  Relay& relay(const std::string& sessionId) {
    return relays_.try_emplace(sessionId, peer_, host_, sessionId).first->second;
  }

  void onEvent(const std::string& sessionId, const events::Event& event,
               const journal::Entry& /*entry*/) override {
    editor_.speakFor(sessionId);
    if (relays_.contains(sessionId)) {
      relay(sessionId).onEvent(event);
    } else if (event.type == "notice" && event.data["level"] != "info") {
      warnings_.push_back(event.data["message"].text());
    }
  }

  void onDelta(const std::string& sessionId, call::DeltaKind kind, std::string_view text,
               const std::string& callId) override {
    relay(sessionId).onDelta(kind, text, callId);
  }

  void onLogLost(const std::string& sessionId, const std::string& turnId,
                 const std::string& message) override {
    relay(sessionId).onEvent({.type = "turn.finished",
                              .turnId = turnId,
                              .data = {{"reason", "error"}, {"error", {{"message", message}}}}});
  }

  bool congested() const override { return peer_.congested(); }
  Task<> drained(std::stop_token stop) override { return peer_.drained(std::move(stop)); }

  /// Shows what went wrong while there was no session to show it in.
  void showWarnings(const std::string& sessionId) {
    for (const std::string& warning : std::exchange(warnings_, {})) {
      relay(sessionId).send(noticeUpdate(warning));
    }
  }

  Task<> shutdown() {
    for (auto& [sessionId, relay] : relays_) co_await relay.finish();
    co_await host_.shutdown();
  }

 private:
  protocol::Peer& peer_;
  session::Host host_;
  ClientEditor editor_;
  std::map<std::string, Relay> relays_;
  std::vector<std::string> warnings_ = host_.project().settings().warnings;
};

class Connection {
 public:
  explicit Connection(front::ProtocolStreams streams)
      : peer_(std::move(streams.input), std::move(streams.output),
              {protocol::Framing::lines, "$/cancel_request", "requestId"}) {
    peer_.urgentMethods = {"session/close"};
    bind("initialize", &Connection::initialize);
    bind("session/new", &Connection::create);
    bind("session/load", &Connection::load);
    bind("session/list", &Connection::list);
    bind("session/close", &Connection::close);
    bind("session/set_mode", &Connection::setMode);
    bind("session/prompt", &Connection::prompt);
    peer_.onNotification("session/cancel",
                         [this](const JsonReader& params) { cancel(params["sessionId"].text()); });
  }

  Task<int> main() {
    const async::SignalWatch signals(stopSignals_, [this](int /*signal*/) { peer_.close(); });
    co_await peer_.serve();
    for (auto& [root, folder] : folders_) co_await folder.host().closeAll();
    co_await peer_.finish();
    co_await chores_.join();
    for (auto& [root, folder] : folders_) co_await folder.shutdown();
    co_return 0;
  }

 private:
  void bind(const char* method,
            Task<Json> (Connection::*handler)(const JsonReader&, std::stop_token)) {
    peer_.onRequest(method, [this, handler](const JsonReader& params, std::stop_token stop) {
      return (this->*handler)(params, std::move(stop));
    });
  }

  static Path rootIn(const JsonReader& cwd) {
    const Path root = cwd.text();
    if (!root.is_absolute() || !std::filesystem::is_directory(root)) {
      cwd.reject("must be the absolute path of a folder");
    }
    return workspace::realPath(root);
  }

  Folder& folderAt(const JsonReader& cwd) {
    const Path root = rootIn(cwd);
    Folder& folder = folders_.try_emplace(root, peer_, paths_, root, fileAccess_).first->second;
    if (cwd.text() != root.native()) folder.host().project().files().setRoots({root, cwd.text()});
    return folder;
  }

  Folder& folderOf(const std::string& sessionId) {
    for (auto& [root, folder] : folders_) {
      if (folder.host().isOpen(sessionId)) return folder;
    }
    throw Failure(Fault::notFound,
                  "That session is not open. Send session/new or session/load first.");
  }

  Task<Json> initialize(const JsonReader& params, std::stop_token /*stop*/) {
    params["protocolVersion"].integer(0);
    fileAccess_ = params["clientCapabilities"]["fs"].json();
    const Json capabilities{
        {"loadSession", true},
        {"promptCapabilities", {{"embeddedContext", true}}},
        {"mcpCapabilities", {{"http", true}}},
        {"sessionCapabilities", {{"list", Json::object()}, {"close", Json::object()}}}};
    co_return Json{{"protocolVersion", acpVersion},
                   {"agentCapabilities", capabilities},
                   {"authMethods", Json::array()},
                   {"agentInfo",
                    {{"name", "lockstep"}, {"title", "Lockstep"}, {"version", LOCKSTEP_VERSION}}}};
  }

  /// What a new and a loaded session share. Returns the result of either request.
  Json attach(Folder& folder, session::Session& session, const Json& mcpServers) {
    session::Project& project = folder.host().project();
    project.extensions().addMcpServers(session.recorder(), mcpServers);
    folder.relay(session.id());
    chores_.spawn(offerCommands(folder, session.id()));
    return {{"modes", modesOf(project.settings(), session.recorder().mode())}};
  }

  Task<> offerCommands(Folder& folder, std::string sessionId) {
    // The client must have the session's id first.
    co_await async::yield();
    const auto prompts = co_await folder.host().project().extensions().prompts();
    if (prompts.empty()) co_return;
    Json update{{"sessionUpdate", "available_commands_update"}};
    for (const extensions::PromptSummary& one : prompts) {
      update.edit("availableCommands").push({{"name", one.name}, {"description", one.description}});
    }
    folder.relay(sessionId).send(std::move(update));
  }

  Task<Json> create(const JsonReader& params, std::stop_token /*stop*/) {
    const Json mcpServers = decodeMcpServers(params["mcpServers"]);
    Folder& folder = folderAt(params["cwd"]);
    const session::Options defaults;
    const auto session = co_await folder.host().create(defaults);
    co_return attach(folder, *session, mcpServers).set("sessionId", session->id());
  }

  Task<Json> load(const JsonReader& params, std::stop_token stop) {
    const Json mcpServers = decodeMcpServers(params["mcpServers"]);
    Folder& folder = folderAt(params["cwd"]);
    const auto session = co_await folder.host().open(params["sessionId"].text());
    co_await folder.relay(session->id()).replay(stop);
    co_return attach(folder, *session, mcpServers);
  }

  Task<Json> list(const JsonReader& params, std::stop_token /*stop*/) {
    const Path root = params["cwd"].present() ? rootIn(params["cwd"]) : Path();
    const auto summaries =
        co_await async::offload([&] { return journal::listSessions(paths_, root); });
    Json sessions = Json::array();
    for (const journal::Summary& one : summaries) {
      sessions.push({{"sessionId", one.sessionId},
                     {"cwd", root.empty() ? one.root.string() : params["cwd"].text()},
                     {"title", one.title.empty() ? Json() : Json(one.title)},
                     {"updatedAt", one.updatedAt}});
    }
    co_return Json::object().set("sessions", std::move(sessions));
  }

  Task<Json> close(const JsonReader& params, std::stop_token /*stop*/) {
    const std::string& sessionId = params["sessionId"].text();
    session::Host& host = folderOf(sessionId).host();
    co_await host.close(sessionId);
    co_return Json::object();
  }

  Task<Json> setMode(const JsonReader& params, std::stop_token /*stop*/) {
    const std::string& sessionId = params["sessionId"].text();
    const auto mode = static_cast<config::Mode>(params["modeId"].oneOf(config::modeNames()));
    folderOf(sessionId).host().find(sessionId)->configure({.mode = mode});
    co_return Json::object();
  }

  Task<Json> prompt(const JsonReader& params, std::stop_token stop) {
    const std::string& sessionId = params["sessionId"].text();
    session::Prompt decoded = decodePrompt(params["prompt"]);
    Folder& folder = folderOf(sessionId);
    folder.showWarnings(sessionId);
    folder.editor().speakFor(sessionId);
    const auto cancelTurn = [&] { cancel(sessionId); };
    const std::stop_callback onStop(stop, cancelTurn);
    std::shared_ptr<session::Session> session = folder.host().find(sessionId);
    const std::string turnId = co_await session->prompt(std::move(decoded));
    session.reset();
    const std::string stopReason = co_await folder.relay(sessionId).outcomeOf(turnId);
    co_return Json::object().set("stopReason", stopReason);
  }

  void cancel(const std::string& sessionId) {
    for (auto& [root, folder] : folders_) {
      if (auto session = folder.host().find(sessionId))
        chores_.spawn(cancelAndHold(std::move(session)));
    }
  }

  static Task<> cancelAndHold(std::shared_ptr<session::Session> session) {
    co_await session->cancel();
  }

  const std::vector<int> stopSignals_ = {SIGINT, SIGTERM, SIGHUP};
  config::Paths paths_ = config::Paths::fromEnvironment();
  protocol::Peer peer_;
  Json fileAccess_;
  std::map<Path, Folder> folders_;
  async::TaskGroup chores_;
};

}  // namespace

int runAgent() {
  Connection connection(front::ProtocolStreams::take());
  return async::run(connection.main());
}

}  // namespace lockstep::acp
