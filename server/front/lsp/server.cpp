#include "server/front/lsp/server.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "protocol/peer.hpp"
#include "protocol/stream_transport.hpp"
#include "server/api/host.hpp"
#include "server/config/load.hpp"
#include "server/front/lsp/document_sync.hpp"
#include "server/front/lsp/initialize_params.hpp"
#include "server/front/lsp/plain_client.hpp"
#include "server/front/lsp/session_news.hpp"
#include "server/front/lsp/window.hpp"
#include "server/front/standard_streams.hpp"

namespace lockstep::lsp {
namespace {

using protocol::RpcError;
namespace rpc = protocol::rpc;

constexpr int protocolVersion = 1;

class Server final : public api::Subscriber {
 public:
  explicit Server(protocol::Transport& transport) : peer_(transport, protocol::Dialect()) {
    peer_.admit = [this](const std::string& method) { admit(method); };
    peer_.urgentMethods = {"approval/respond", "question/respond", "session/cancel",
                           "session/close", "shutdown"};
    peer_.onProblem = [this](const std::string& method, const std::string& message) {
      reportProblem(method, message);
    };
    peer_.onRequest("initialize",
                    [this](const JsonReader& params, auto) { return initialize(params); });
    peer_.onRequest("shutdown", [this](const JsonReader&, auto) { return shutdown(); });
    peer_.onNotification("initialized", [this](const JsonReader&) { reportSettings(); });
    peer_.onNotification("exit", [this](const JsonReader&) {
      exitCode_ = shutDown_ ? 0 : 1;
      peer_.close();
    });
    peer_.onNotification("workspace/didChangeWorkspaceFolders",
                         [this](const JsonReader& params) { changeRoots(params["event"]); });
  }

  Task<int> main() {
    const async::SignalWatch signals(stopSignals_, [this](int /*signal*/) { peer_.close(); });
    co_await peer_.serve();
    if (host_) co_await host_->closeAll();
    if (plain_) co_await plain_->finish();
    co_await peer_.finish();
    if (host_) co_await host_->shutdown();
    co_return exitCode_;
  }

  void onEvent(const api::Delivery& delivery) override {
    if (!plain_ || !plain_->owns(delivery.sessionId)) {
      const std::string derived =
          delivery.derived.isNull() ? "" : R"(,"derived":)" + delivery.derived.dump();
      peer_.notifyRaw("session/event", fmt::format(R"({{"sessionId":{},"event":{},"hash":"{}"{}}})",
                                                   Json(delivery.sessionId).dump(),
                                                   delivery.encoded, delivery.hash, derived));
    }
    if (plain_) plain_->onEvent(delivery.sessionId, delivery.event);
    if (news_) news_->onEvent(delivery.sessionId, delivery.event);
  }

  void onDelta(const std::string& sessionId, const events::Delta& delta) override {
    if (plain_ && plain_->owns(sessionId)) return;
    peer_.notify("session/delta", events::encode(delta).set("sessionId", sessionId));
  }

  void onLogLost(const std::string& sessionId, const std::string& turnId,
                 const std::string& message) override {
    showMessage(peer_, MessageType::error, message);
    if (news_) news_->onLogLost(sessionId);
    if (plain_ && plain_->owns(sessionId)) {
      plain_->onLogLost(sessionId);
      return;
    }
    peer_.notify("session/failed",
                 {{"sessionId", sessionId}, {"turnId", turnId}, {"message", message}});
  }

  void onWarning(const std::string& /*sessionId*/, const std::string& message) override {
    showMessage(peer_, MessageType::warning, message);
  }

  bool answersQuestions(const std::string& sessionId) const override {
    return answersQuestions_ || (plain_ && plain_->prompts(sessionId));
  }

  bool congested() const override { return peer_.congested(); }
  Task<> drained(std::stop_token stop) override { return peer_.drained(std::move(stop)); }

 private:
  void admit(const std::string& method) const {
    if (method == "exit") return;
    if (shutDown_) throw RpcError(rpc::invalidRequest, "The server has shut down. Send `exit`.");
    if (method == "initialize" && host_) {
      throw RpcError(rpc::invalidRequest, "The server is already initialized.");
    }
    if (method != "initialize" && !host_) {
      throw RpcError(rpc::serverNotInitialized,
                     "The server is not initialized. Send `initialize` first.");
    }
  }

  Task<Json> initialize(const JsonReader& params) {
    const std::vector<Path> roots = rootsIn(params);
    config::Paths paths = config::Paths::fromEnvironment();
    const Path root = roots.empty() ? Path() : workspace::realPath(roots.front());
    config::Settings settings =
        config::loadSettings(paths, root, params["initializationOptions"].json());
    auto host = std::make_unique<api::Host>(std::move(paths), std::move(settings), roots);
    answersQuestions_ =
        params.json()["capabilities"]["experimental"]["lockstep"]["questions"].boolean();
    host->subscribeToAll(*this);
    documents_ = std::make_unique<DocumentSync>(peer_, *host, params);
    host_ = std::move(host);
    std::map<std::string, api::Method> methods = host_->methods();
    methods["setup/next"] = [this](const JsonReader& given, std::stop_token stop) {
      return host_->setUpModel(given, std::move(stop));
    };
    if (documents_->native()) {
      news_ = std::make_unique<SessionNews>(peer_, *host_);
      news_->watch(methods);
    }
    Json names = Json::array();
    for (auto& [name, method] : methods) {
      names.push(name);
      peer_.onRequest(name, std::move(method));
    }

    Json capabilities = documents_->capabilities();
    capabilities.edit("workspace")
        .set("workspaceFolders", {{"supported", true}, {"changeNotifications", true}});
    capabilities.edit("experimental").set("lockstep", {{"version", protocolVersion}});
    capabilities.edit("experimental").set("lockstepMethods", std::move(names));
    if (!documents_->native()) {
      plain_ = std::make_unique<PlainClient>(peer_, *host_, params["capabilities"].json());
      PlainClient::addCapabilities(capabilities);
    }
    co_return Json{{"capabilities", std::move(capabilities)},
                   {"serverInfo", {{"name", "lockstep"}, {"version", LOCKSTEP_VERSION}}}};
  }

  Task<Json> shutdown() {
    shutDown_ = true;
    co_await host_->closeAll();
    co_return nullptr;
  }

  void reportSettings() {
    const config::Settings& settings = host_->settings();
    for (const std::string& error : settings.errors) showMessage(peer_, MessageType::error, error);
    for (const std::string& warning : settings.warnings)
      showMessage(peer_, MessageType::warning, warning);
  }

  /// Not to standard error: a client that never reads that would stall the server once it is full.
  void reportProblem(const std::string& method, const std::string& message) {
    if (!host_) return;
    logMessage(peer_, MessageType::error,
               method.empty() ? message : fmt::format("{}: {}", method, message));
  }

  void changeRoots(const JsonReader& event) {
    std::vector<Path> roots = host_->roots().paths();
    const std::vector<Path> added = foldersIn(event["added"]);
    for (const Path& removed : foldersIn(event["removed"]))
      std::erase(roots, workspace::realPath(removed));
    roots.insert(roots.end(), added.begin(), added.end());
    // The first root is where the settings, the grants and every relative path in the log belong.
    const std::vector<Path>& before = host_->roots().paths();
    if (before.empty() || roots.empty() || workspace::realPath(roots.front()) != before.front()) {
      showMessage(
          peer_, MessageType::warning,
          "The workspace's first folder has changed. Restart Lockstep to work in the new one.");
      return;
    }
    host_->setRoots(roots);
  }

  const std::vector<int> stopSignals_ = {SIGINT, SIGTERM, SIGHUP};
  protocol::Peer peer_;
  std::unique_ptr<api::Host> host_;
  std::unique_ptr<DocumentSync> documents_;
  std::unique_ptr<PlainClient> plain_;
  std::unique_ptr<SessionNews> news_;
  bool answersQuestions_ = false;
  bool shutDown_ = false;
  int exitCode_ = 0;
};

}  // namespace

Task<int> serve(protocol::Transport& transport) {
  Server server(transport);
  co_return co_await server.main();
}

int runServer() {
  front::ProtocolStreams streams = front::ProtocolStreams::take();
  protocol::StreamTransport transport(std::move(streams.input), std::move(streams.output),
                                      protocol::Framing::headers, protocol::maxFrameBytes);
  return async::run(serve(transport));
}

}  // namespace lockstep::lsp
