#include "server/front/acp/agent.hpp"

#include <fmt/format.h>

#include <csignal>

#include "base/async/scope.hpp"
#include "base/scope_exit.hpp"
#include "server/api/host.hpp"
#include "server/config/load.hpp"
#include "server/events/session.hpp"
#include "server/front/acp/client_editor.hpp"
#include "server/front/acp/config_options.hpp"
#include "server/front/acp/draft_commands.hpp"
#include "server/front/acp/login.hpp"
#include "server/front/acp/messages.hpp"
#include "server/front/acp/relay.hpp"
#include "server/front/drafts.hpp"
#include "server/front/standard_streams.hpp"

namespace lockstep::acp {
namespace {

constexpr int acpVersion = 1;

/// One connection may hold sessions in several folders, each with its own settings.
class Folder final : public api::Subscriber {
 public:
  Folder(protocol::Peer& peer, const config::Paths& paths, const Path& root,
         const Json& capabilities)
      : peer_(peer),
        host_(paths, config::loadSettings(paths, root), {root}),
        editor_(peer, host_, capabilities["fs"]["readTextFile"].boolean(),
                capabilities["fs"]["writeTextFile"].boolean()),
        showsForms_(capabilities["elicitation"]["form"].isObject()) {
    host_.subscribeToAll(*this);
    if (editor_.reads()) host_.setEditor(&editor_);
  }

  api::Host& host() { return host_; }
  ClientEditor& editor() { return editor_; }
  DraftCommands& drafts() { return drafts_; }

  /// The session must be open. Events from before the first call are not relayed.
  std::shared_ptr<Relay> relay(const std::string& sessionId) {
    if (!relays_.contains(sessionId))
      relays_.emplace(sessionId, std::make_shared<Relay>(peer_, host_, sessionId, showsForms_));
    return relays_.at(sessionId);
  }

  /// Awaits the making or loading of a session that the client has asked for.
  template <typename T>
  Task<T> opening(Task<T> work) {
    ++opening_;
    const ScopeExit opened([this] { --opening_; });
    co_return co_await work;
  }

  Task<> close(std::string sessionId) {
    // Taken out first, since the session may be loaded again before this ends.
    const auto closing = relays_.extract(sessionId);
    drafts_.cancel(sessionId);
    co_await host_.close(sessionId);
    if (closing) co_await closing.mapped()->finish();
  }

  void onEvent(const api::Delivery& delivery) override {
    const std::string& chatId = drafts_.chatOf(delivery.sessionId);
    // The client knows nothing of a draft that it has not loaded, or of a merge's session.
    if (!relays_.contains(chatId) && opening_ == 0) return;
    editor_.speakFor(chatId);
    const auto notice = delivery.event.as<events::Notice>();
    if (notice && notice->level != events::Level::info && !relays_.contains(chatId)) {
      warnings_.push_back(notice->message);
    }
  }

  /// One about a session goes to that session's relay by itself.
  void onWarning(const std::string& sessionId, const std::string& message) override {
    if (!sessionId.empty()) return;
    for (const auto& [id, relay] : relays_) relay->send(noticeUpdate(message));
  }

  // These two need a turn, and so a session that has a relay.
  void onDelta(const std::string& /*sessionId*/, const events::Delta& /*delta*/) override {}
  void onLogLost(const std::string& /*sessionId*/, const std::string& /*turnId*/,
                 const std::string& /*message*/) override {}

  bool congested() const override { return peer_.congested(); }
  Task<> drained(std::stop_token stop) override { return peer_.drained(std::move(stop)); }

  /// Shows what went wrong while there was no session to show it in.
  void showWarnings(const std::string& sessionId) {
    for (const std::string& warning : std::exchange(warnings_, {})) {
      relay(sessionId)->send(noticeUpdate(warning));
    }
  }

  Task<> shutdown() {
    for (auto& [sessionId, relay] : relays_) co_await relay->finish();
    co_await host_.shutdown();
  }

 private:
  protocol::Peer& peer_;
  api::Host host_;
  ClientEditor editor_;
  bool showsForms_;
  size_t opening_ = 0;
  std::map<std::string, std::shared_ptr<Relay>> relays_;
  DraftCommands drafts_{peer_, host_, editor_, relays_};
  std::vector<std::string> warnings_ = host_.settings().warnings;
};

class Connection {
 public:
  explicit Connection(front::ProtocolStreams streams)
      : peer_(std::move(streams.input), std::move(streams.output),
              {protocol::Framing::lines, "$/cancel_request", "requestId"}) {
    peer_.urgentMethods = {"session/close"};
    bind("initialize", &Connection::initialize);
    bind("authenticate", &Connection::authenticate);
    bind("session/new", &Connection::create);
    bind("session/load", &Connection::load);
    bind("session/list", &Connection::list);
    bind("session/close", &Connection::close);
    bind("session/set_mode", &Connection::setMode);
    bind("session/set_config_option", &Connection::setConfigOption);
    bind("session/prompt", &Connection::prompt);
    peer_.onNotification("session/cancel",
                         [this](const JsonReader& params) { cancel(params["sessionId"].text()); });
  }

  Task<int> main() {
    const async::SignalWatch signals(stopSignals_, [this](int /*signal*/) { peer_.close(); });
    co_await peer_.serve();
    for (auto& [root, folder] : folders_) co_await folder.host().closeAll();
    co_await peer_.finish();
    co_await background_.join();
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
    Folder& folder =
        folders_.try_emplace(root, peer_, paths_, root, clientCapabilities_).first->second;
    if (cwd.text() != root.native()) folder.host().setRoots({root, cwd.text()});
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
    clientCapabilities_ = params["clientCapabilities"].json();
    const Json capabilities{
        {"loadSession", true},
        {"promptCapabilities", {{"embeddedContext", true}, {"image", true}}},
        {"mcpCapabilities", {{"http", true}}},
        {"sessionCapabilities", {{"list", Json::object()}, {"close", Json::object()}}}};
    co_return Json{{"protocolVersion", acpVersion},
                   {"agentCapabilities", capabilities},
                   {"authMethods", authMethodsFor(clientCapabilities_)},
                   {"agentInfo",
                    {{"name", "lockstep"}, {"title", "Lockstep"}, {"version", LOCKSTEP_VERSION}}}};
  }

  Task<Json> authenticate(const JsonReader& params, std::stop_token /*stop*/) {
    params["methodId"].oneOf({checkLoginMethod});
    // Made anew, so that it reads what the user has just stored.
    const Path root = folders_.empty() ? Path() : folders_.begin()->first;
    api::Host host(paths_, config::loadSettings(paths_, root), {});
    const auto check = [&]() -> Task<> {
      host.settings().requireValid();
      requireLogin(host, std::nullopt);
      co_return;
    };
    co_await async::finally(check(), host.shutdown());
    co_return Json::object();
  }

  /// What a new and a loaded session share. Returns the result of either request.
  Json attach(Folder& folder, const std::string& sessionId, const Json& mcpServers,
              std::vector<std::string> models) {
    api::Host& host = folder.host();
    host.addMcpServers(sessionId, mcpServers);
    const std::shared_ptr<Relay> relay = folder.relay(sessionId);
    relay->setModels(std::move(models));
    background_.spawn(offerCommands(host, relay));
    return {{"modes", modesOf(host.settings(), host.mode(sessionId))},
            {"configOptions", relay->configOptions()}};
  }

  static Task<> offerCommands(api::Host& host, std::shared_ptr<Relay> relay) {
    // The client must have the session's id first.
    co_await async::yield();
    Json templates = co_await host.promptTemplates();
    DraftCommands::addTo(templates);
    relay->send({{"sessionUpdate", "available_commands_update"},
                 {"availableCommands", std::move(templates)}});
  }

  Task<Json> create(const JsonReader& params, std::stop_token stop) {
    const Json mcpServers = decodeMcpServers(params["mcpServers"]);
    Folder& folder = folderAt(params["cwd"]);
    // Any other client gets its session, and hears of the missing model when it prompts.
    if (runsLogin(clientCapabilities_)) requireLogin(folder.host(), std::nullopt);
    std::vector<std::string> models = co_await listModels(folder.host(), stop);
    const api::Options defaults;
    const std::string sessionId = co_await folder.opening(folder.host().create(defaults));
    co_return attach(folder, sessionId, mcpServers, std::move(models)).set("sessionId", sessionId);
  }

  Task<Json> load(const JsonReader& params, std::stop_token stop) {
    const Json mcpServers = decodeMcpServers(params["mcpServers"]);
    const std::string& sessionId = params["sessionId"].text();
    Folder& folder = folderAt(params["cwd"]);
    std::vector<std::string> models = co_await listModels(folder.host(), stop);
    co_await folder.opening(folder.host().open(sessionId));
    const std::shared_ptr<Relay> relay = folder.relay(sessionId);
    co_await relay->replay(stop);
    co_return attach(folder, sessionId, mcpServers, std::move(models));
  }

  Task<Json> list(const JsonReader& params, std::stop_token /*stop*/) {
    const Path root = params["cwd"].present() ? rootIn(params["cwd"]) : Path();
    const auto summaries = co_await async::offload([&] { return api::listSessions(paths_, root); });
    Json sessions = Json::array();
    for (const api::Summary& one : summaries) {
      if (one.draft && one.draft->state == events::DraftState::discarded) continue;
      const std::string kind = front::kindOf(one.draft, one.isSubagent);
      const std::string title = kind.empty() ? one.title : fmt::format("({}) {}", kind, one.title);
      sessions.push({{"sessionId", one.sessionId},
                     {"cwd", root.empty() ? one.root.string() : params["cwd"].text()},
                     {"title", title.empty() ? Json() : Json(title)},
                     {"updatedAt", one.updatedAt}});
    }
    co_return Json::object().set("sessions", std::move(sessions));
  }

  Task<Json> close(const JsonReader& params, std::stop_token /*stop*/) {
    const std::string& sessionId = params["sessionId"].text();
    Folder& folder = folderOf(sessionId);
    co_await folder.close(sessionId);
    co_return Json::object();
  }

  Task<Json> setMode(const JsonReader& params, std::stop_token /*stop*/) {
    const std::string& sessionId = params["sessionId"].text();
    const auto mode = events::requireNamed<config::Mode>(params["modeId"]);
    api::Host& host = folderOf(sessionId).host();
    host.configure(sessionId, {.mode = mode});
    co_await host.configured(sessionId);
    co_return Json::object();
  }

  Task<Json> setConfigOption(const JsonReader& params, std::stop_token /*stop*/) {
    const std::string& sessionId = params["sessionId"].text();
    const api::Options options = decodeConfigOption(params);
    Folder& folder = folderOf(sessionId);
    folder.host().configure(sessionId, options);
    co_await folder.host().configured(sessionId);
    co_return Json::object().set("configOptions", folder.relay(sessionId)->configOptions(options));
  }

  Task<Json> prompt(const JsonReader& params, std::stop_token stop) {
    const std::string& sessionId = params["sessionId"].text();
    api::Prompt decoded = decodePrompt(params["prompt"]);
    Folder& folder = folderOf(sessionId);
    folder.showWarnings(sessionId);
    folder.editor().speakFor(sessionId);
    const auto cancelTurn = [&] { cancel(sessionId); };
    const std::stop_callback onStop(stop, cancelTurn);
    const std::shared_ptr<Relay> relay = folder.relay(sessionId);
    try {
      const bool isCommand = co_await folder.drafts().isCommand(decoded.text);
      Task<std::string> turn = isCommand ? folder.drafts().run(relay, std::move(decoded))
                                         : relay->prompt(std::move(decoded));
      const std::string stopReason = co_await turn;
      co_return Json::object().set("stopReason", stopReason);
    } catch (const Failure& failure) {
      if (failure.fault() == Fault::invalidArguments && folder.host().isOpen(sessionId))
        requireLogin(folder.host(), folder.host().options(sessionId).model);
      throw;
    }
  }

  void cancel(const std::string& sessionId) {
    for (auto& [root, folder] : folders_) {
      folder.drafts().cancel(sessionId);
      background_.spawn(folder.host().cancel(sessionId));
    }
  }

  const std::vector<int> stopSignals_ = {SIGINT, SIGTERM, SIGHUP};
  config::Paths paths_ = config::Paths::fromEnvironment();
  protocol::Peer peer_;
  Json clientCapabilities_;
  std::map<Path, Folder> folders_;
  async::TaskGroup background_;
};

}  // namespace

int runAgent() {
  Connection connection(front::ProtocolStreams::take());
  return async::run(connection.main());
}

}  // namespace lockstep::acp
