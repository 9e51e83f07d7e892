#include "server/via/edge.hpp"

#include <fmt/format.h>

#include <csignal>

#include "base/digest.hpp"
#include "base/scope_exit.hpp"
#include "server/far/connection.hpp"
#include "server/front/lsp/initialize_params.hpp"
#include "server/front/lsp/window.hpp"
#include "server/secrets/memory.hpp"
#include "server/via/crossing.hpp"
#include "server/via/editor_end.hpp"
#include "server/via/followed_sessions.hpp"
#include "server/via/local_side.hpp"
#include "server/via/open_documents.hpp"
#include "server/via/open_requests.hpp"

namespace lockstep::via {
namespace {

using lsp::MessageType;
namespace rpc = protocol::rpc;

constexpr std::chrono::milliseconds firstPause{100};
constexpr std::chrono::milliseconds longestPause{30'000};
constexpr int mostQuickRetries = 20;
/// The far side's requests that the editor has not answered, and its progress bars.
constexpr size_t mostFromAfar = 256;

bool isRequestId(const Json& id) {
  return id.isNumber() || (id.isString() && id.text().size() <= 256);
}

/// Editors send these as the user moves and types.
bool isAskedUnbidden(std::string_view method) {
  return method == "textDocument/codeAction" || method == "marks/list" ||
         method == "document/digest" || method == "context/complete";
}

class Edge {
 public:
  Edge(far::Route route, std::vector<FolderPair> pairs)
      : route_(std::move(route)),
        map_(std::move(pairs)),
        requests_([this](Json message) { editor_.send(std::move(message)); }, route_.timeout) {
    editor_.onMessage = [this](Json message) { fromEditor(std::move(message)); };
    editor_.onUnreadable = [this](std::string_view text) { documents_.noteUnreadable(text); };
    documents_.onWithdrawn = [this](const Path& path) {
      show(MessageType::warning,
           fmt::format("{} has become a link to a file that stays on this machine, so Lockstep no "
                       "longer sees its buffer. Remove the link, and open it again.",
                       printable(path.native())));
    };
    requests_.send = std::bind_front(&Edge::sendRequest, this);
    route_.name = randomHex(6);
    route_.mayCopy = std::bind_front(&Edge::mayCopy, this);
    route_.onProgress = [this](const std::string& message) {
      editor_.notify("window/logMessage", lsp::messageParams(MessageType::warning, message));
      tellStatus(initializeId_ ? "connecting" : "reconnecting", message);
    };
  }

  Task<int> main() {
    const std::vector<int> stopSignals = {SIGINT, SIGTERM, SIGHUP};
    const async::SignalWatch signals(stopSignals, [this](int /*signal*/) { editor_.close(); });
    co_await editor_.serve();
    requests_.failAll(Cancelled());
    co_await tasks_.join();
    if (local_) co_await local_->home().close();
    co_await editor_.finish();
    co_return exitCode_;
  }

 private:
  struct FarRequest {
    Json id;
    std::string method;
  };

  // From the editor.

  void fromEditor(Json message) {
    const Json id = message["id"];
    const std::string method = message["method"].text();
    if (!message.contains("method") && (message.contains("result") || message.contains("error"))) {
      takeEditorsAnswer(std::move(message));
      return;
    }
    if (method.empty() || (message.contains("id") && !isRequestId(id))) {
      editor_.send(errorMessage(isRequestId(id) ? id : Json(), rpc::invalidRequest,
                                "A message must be a JSON-RPC request, answer or notification."));
      return;
    }
    try {
      if (id.isNull()) {
        takeEditorsNotification(method, message.edit("params"));
      } else {
        takeEditorsRequest(id, method, std::move(message.edit("params")));
      }
    } catch (const protocol::RpcError& error) {
      editor_.send(errorMessage(id, error.code(), error.what()));
    } catch (const Failure& failure) {
      refuse(id, method, failure);
    } catch (const std::exception& error) {
      refuse(id, method, Failure(Fault::ioError, error.what()));
    }
  }

  void refuse(const Json& id, const std::string& method, const Failure& failure) {
    if (id.isNull()) {
      editor_.notify("window/logMessage",
                     lsp::messageParams(MessageType::error, method + ": " + failure.what()));
    } else {
      editor_.send(errorMessage(id, failure));
    }
  }

  void takeEditorsRequest(const Json& id, const std::string& method, Json params) {
    if (shutDown_)
      throw protocol::RpcError(rpc::invalidRequest, "The server has shut down. Send `exit`.");
    if (method == "initialize") {
      initialize(id, std::move(params));
      return;
    }
    if (!local_) {
      throw protocol::RpcError(rpc::serverNotInitialized,
                               "The server is not initialized. Send `initialize` first.");
    }
    const bool changed = refreshSettings();
    // The user's AGENTS.md may have changed too.
    if (connection_ != nullptr && (changed || method == "session/prompt"))
      connection_->lendSettings();
    shutDown_ = method == "shutdown";
    if (method == "setup/next") {
      tasks_.spawn(setUpModel(id, std::move(params)));
    } else if (shutDown_ && !ready_) {
      requests_.failAll(Cancelled());
      editor_.send(resultMessage(id, nullptr));
    } else if (const Json nothing = emptyAnswerTo(method, params); !nothing.isNull()) {
      editor_.send(resultMessage(id, nothing));
    } else {
      requests_.add(++lastNumber_, id, method, std::move(params));
      if (!isAskedUnbidden(method)) wanted_.notify();
    }
  }

  /// Editors ask these of every file that they show, and may wait for code actions. Null for a
  /// request that is to be sent on.
  Json emptyAnswerTo(const std::string& method, const Json& params) const {
    if (method == "textDocument/codeAction" &&
        ((!ready_ && !initializeId_) || !map_.toFar(params["textDocument"]["uri"].text())))
      return Json::array();
    if (method == "marks/list" && params["uri"].isString() && !map_.toFar(params["uri"].text()))
      return Json::object().set("files", Json::array());
    return nullptr;
  }

  void initialize(const Json& id, Json params) {
    if (local_) throw protocol::RpcError(rpc::invalidRequest, "The server is already initialized.");
    const std::vector<Path> roots = lsp::rootsIn(JsonReader(params, "params"));
    if (!roots.empty() && !map_.addRoot(roots.front())) {
      throw Failure(Fault::invalidArguments,
                    fmt::format("No --map covers the workspace. Add `--map {}=FOLDER`, with its "
                                "folder on the other machine.",
                                roots.front().string()));
    }
    for (size_t index = 1; index < roots.size(); ++index) addRoot(roots[index]);
    local_.emplace(params["initializationOptions"], roots);
    map_.protect(local_->locator());
    documents_.setCounting(lsp::countingOf(params));
    initializeParams_ = std::move(params);
    initializeId_ = id;
    tasks_.spawn(stayConnected());
  }

  void addRoot(const Path& folder) {
    if (map_.addRoot(folder)) return;
    show(MessageType::warning,
         fmt::format("No --map covers {}, so Lockstep leaves that folder out.", folder.string()));
  }

  /// Any other stays here: `workspace/didChangeConfiguration`, say, may hold keys.
  void takeEditorsNotification(const std::string& method, Json& params) {
    if (method == "exit") {
      exitCode_ = shutDown_ ? 0 : 1;
      editor_.close();
    }
    if (!local_ || shutDown_ || documents_.take(method, params)) return;
    if (method == "$/cancelRequest") {
      if (const std::optional<int64_t> number = requests_.cancel(params["id"]))
        notifyFar(method, Json::object().set("id", number));
    } else if (method == "initialized") {
      showProblemsOf(local_->settings());
      notifyFar(method, Json::object());
    } else if (method == "workspace/didChangeWorkspaceFolders") {
      changeRoots(JsonReader(params, "params")["event"]);
    } else if (method == "editor/languageServers") {
      languageServers_ = params;
      notifyFar(method, params);
    } else if (method == "window/workDoneProgress/cancel") {
      notifyFar(method, params);
    }
  }

  void changeRoots(const JsonReader& event) {
    for (const Path& folder : lsp::foldersIn(event["removed"])) map_.removeRoot(folder);
    for (const Path& folder : lsp::foldersIn(event["added"])) {
      addRoot(folder);
      local_->distrust(folder);
    }
    tellRoots();
    documents_.reshare();
  }

  void tellRoots() {
    const std::vector<std::string> after = map_.farRootUris();
    if (!initialized_ || after == toldRoots_) return;
    const std::vector<std::string> before = std::exchange(toldRoots_, after);
    const auto onlyIn = [](const auto& these, const auto& those) {
      Json folders = Json::array();
      for (const std::string& uri : these) {
        if (std::ranges::count(those, uri) == 0) folders.push(Json::object().set("uri", uri));
      }
      return folders;
    };
    notifyFar("workspace/didChangeWorkspaceFolders",
              {{"event", {{"added", onlyIn(after, before)}, {"removed", onlyIn(before, after)}}}});
  }

  void takeEditorsAnswer(Json message) {
    const int64_t number = message["id"].integer();
    if (const auto own = askedOfEditor_.find(number); own != askedOfEditor_.end()) {
      own->second->set(std::move(message));
      return;
    }
    const auto asked = fromAfar_.extract(number);
    if (!asked || connection_ == nullptr) return;
    const FarRequest& request = asked.mapped();
    try {
      if (message.contains("result")) resultToFar(map_, request.method, message.edit("result"));
      message.set("id", request.id);
    } catch (const Failure& failure) {
      message = errorMessage(request.id, failure);
    }
    connection_->link().post(std::move(message));
  }

  Task<> setUpModel(Json id, Json params) {
    const JsonReader reader(params, "params");
    try {
      Json step = co_await local_->setUpModel(reader, editor_.closeToken());
      editor_.send(resultMessage(id, std::move(step)));
    } catch (const Failure& failure) {
      editor_.send(errorMessage(id, failure));
    } catch (const std::exception& error) {
      editor_.send(errorMessage(id, rpc::internalError, error.what()));
    }
  }

  bool refreshSettings() {
    const std::optional<config::Settings> fresh = local_->refresh();
    if (!fresh) return false;
    showProblemsOf(*fresh);
    map_.protect(local_->locator());
    documents_.reshare();
    return true;
  }

  // To the far side.

  /// Dropped while there is no far server: the next one is told how things stand by then.
  void notifyFar(std::string_view method, Json params) {
    if (initialized_) connection_->link().post(callMessage(method, std::move(params)));
  }

  void sendRequest(int64_t number, const OpenRequests::Request& request) {
    Json params = request.params;
    if (requestToFar(map_, request.method, params) > 0 && request.method == "session/prompt") {
      show(MessageType::warning,
           "Files that are sensitive or outside the workspace were left out of the prompt: they "
           "stay on this machine.");
    }
    Json message = callMessage(request.method, std::move(params));
    connection_->link().post(std::move(message.set("id", number)));
  }

  /// Throws `Cancelled` once the connection is lost.
  Task<Json> askFar(std::stop_token stop, std::string method, Json params) {
    const int64_t number = ++lastNumber_;
    async::Deferred<Json> awaited;
    askedOfFar_[number] = &awaited;
    const ScopeExit forget([&] { askedOfFar_.erase(number); });
    Json message = callMessage(method, std::move(params));
    connection_->link().post(std::move(message.set("id", number)));
    Json answer = co_await awaited.take(stop);
    if (answer.contains("error"))
      throw Failure(Fault::ioError, printable(firstLine(answer["error"]["message"].text(), 1000)));
    co_return std::move(answer.edit("result"));
  }

  // From the far side.

  Task<> fromFar(std::stop_token stop, protocol::Frame frame) {
    Json message = co_await parseFrame(frame);
    const std::string method = message["method"].text();
    if (!message.contains("method")) {
      takeFarAnswer(std::move(message));
    } else if (isRequestId(message["id"])) {
      takeFarRequest(message["id"], method, message["params"]);
    } else {
      takeFarNotification(method, std::move(message.edit("params")));
    }
    // So an editor that reads slowly slows the far server, as it would a local one.
    co_await editor_.drained(stop);
  }

  void takeFarAnswer(Json message) {
    const int64_t number = message["id"].integer();
    if (const auto own = askedOfFar_.find(number); own != askedOfFar_.end()) {
      own->second->set(std::move(message));
      return;
    }
    const std::optional<OpenRequests::Request> request = requests_.take(number);
    if (!request) return;
    if (const Json& error = message["error"]; !error.isNull()) {
      Json answer =
          errorMessage(request->id, static_cast<int>(error["code"].integer(rpc::internalError)),
                       error["message"].text());
      if (error.contains("data")) answer.edit("error").set("data", error["data"]);
      editor_.send(std::move(answer));
      return;
    }
    Json& result = message.edit("result");
    sessions_.noteAnswer(request->method, request->params, result);
    try {
      resultToEditor(map_, request->method, result);
      editor_.send(resultMessage(request->id, std::move(result)));
    } catch (const Failure& failure) {
      editor_.send(errorMessage(request->id, failure));
    }
  }

  void takeFarRequest(const Json& id, const std::string& method, const Json& params) {
    try {
      if (fromAfar_.size() >= mostFromAfar) {
        throw Failure(
            Fault::tooLarge,
            fmt::format("The editor has {} requests to answer. Wait for some.", mostFromAfar));
      }
      Json message = callMessage(method, requestToEditor(map_, method, params));
      fromAfar_[++lastNumber_] = {id, method};
      editor_.send(std::move(message.set("id", lastNumber_)));
    } catch (const Failure& failure) {
      connection_->link().post(errorMessage(id, failure));
    }
  }

  void takeFarNotification(const std::string& method, Json params) {
    if (method == "$/cancelRequest") {
      const auto asked = std::ranges::find_if(
          fromAfar_, [&](const auto& entry) { return entry.second.id == params["id"]; });
      if (asked == fromAfar_.end()) return;
      editor_.notify(method, Json::object().set("id", asked->first));
      fromAfar_.erase(asked);
      return;
    }
    if (!admitNotification(method, params)) return;
    if (method.starts_with("session/")) {
      sessions_.take(method, std::move(params));
      return;
    }
    if (method == "editor/waiting") holdsEdit_ = params["reason"].isString();
    if (method == "$/progress" && isRequestId(params["token"])) {
      std::erase(progress_, params["token"]);
      if (params["value"]["kind"] != "end" && progress_.size() < mostFromAfar)
        progress_.push_back(params["token"]);
    }
    editor_.notify(method, std::move(params));
  }

  // The connection.

  Task<> stayConnected() {
    const std::stop_token stop = editor_.closeToken();
    tellStatus("connecting", fmt::format("Connecting through {}.", route_.label()));
    int shortLives = 0;
    for (std::chrono::milliseconds pause = firstPause; !stop.stop_requested() && !shutDown_;) {
      Failure failure = Cancelled();
      const auto started = std::chrono::steady_clock::now();
      try {
        const std::string why = co_await connectOnce(stop);
        failure = Failure(Fault::ioError, "The connection was lost. " + why);
      } catch (const Failure& refused) {
        failure = refused;
      } catch (const std::exception& error) {
        failure = Failure(Fault::ioError, error.what());
      }
      const bool worked = std::exchange(ready_, false);
      if (stop.stop_requested() || shutDown_) break;
      if (initializeId_) {
        refuseToInitialize(failure);
        break;
      }
      // A server that fails soon after each start must not be started for ever at full speed.
      shortLives = std::chrono::steady_clock::now() - started < longestPause ? shortLives + 1 : 0;
      pause =
          worked && shortLives <= mostQuickRetries ? firstPause : std::min(2 * pause, longestPause);
      requests_.trouble = failure.what();
      tellStatus("reconnecting", failure.what());
      try {
        co_await waitToRetry(failure, pause, stop);
      } catch (const Cancelled&) {
        break;
      }
    }
  }

  /// A request cuts the wait short. After a refusal only a request ends it, since logins that keep
  /// failing get an account locked.
  Task<> waitToRetry(const Failure& failure, async::Duration pause, std::stop_token stop) {
    if (failure.fault() == Fault::denied) {
      show(MessageType::error, failure.what());
      requests_.failAll(failure);
      co_await wanted_.wait(stop);
      co_return;
    }
    async::Timer timer;
    timer.start(pause, [this] { wanted_.notify(); });
    co_await wanted_.wait(stop);
  }

  void refuseToInitialize(const Failure& failure) {
    requests_.failAll(failure);
    editor_.send(errorMessage(*initializeId_, failure));
    // Some editors show only this.
    fmt::print(stderr, "lockstep: {}\n", printable(failure.what()));
    exitCode_ = 1;
    editor_.close();
  }

  /// Returns why it ended.
  Task<std::string> connectOnce(std::stop_token stop) {
    refreshSettings();
    far::Route route = route_;
    route.folders = map_.farFolders();
    const std::unique_ptr<far::Connection> connection =
        co_await far::Connection::open(local_->home(), route, stop);
    map_.setResolved(route.folders, connection->folders());
    connection->lendSettings();
    connection_ = connection.get();
    async::Deadline alive(stop);
    async::TaskGroup restoring;
    restoring.spawn(restore(alive.token()));
    const far::Link::Receiver receive = std::bind_front(&Edge::fromFar, this, stop);
    co_await connection->link().run(receive, stop);
    alive.stop();
    co_await restoring.join();
    forgetConnection();
    co_return co_await connection->close();
  }

  /// Brings a new far server to where the editor is. The buffers go first, since opening a session
  /// may finish a write that the last server had begun.
  Task<> restore(std::stop_token stop) {
    try {
      toldRoots_ = map_.farRootUris();
      Json result =
          co_await askFar(stop, "initialize", initializeParamsForFar(map_, initializeParams_));
      async::throwIfCancelled(stop);
      initialized_ = true;
      const bool first = initializeId_.has_value();
      if (first) {
        resultToEditor(map_, "initialize", result);
        editor_.send(resultMessage(*std::exchange(initializeId_, std::nullopt), std::move(result)));
      }
      if (!languageServers_.isNull()) notifyFar("editor/languageServers", languageServers_);
      tellRoots();
      documents_.sendAll();
      FollowedSessions::Ask ask = std::bind_front(&Edge::askFar, this, stop);
      co_await sessions_.catchUp(std::move(ask));
      async::throwIfCancelled(stop);
      ready_ = true;
      requests_.connectionReady();
      if (!first && isNative()) editor_.notify("marks/changed", Json::object());
      tellStatus("connected", fmt::format("Connected through {}.", route_.label()));
    } catch (const Failure& failure) {
      if (!stop.stop_requested()) connection_->link().end(failure.what());
    }
  }

  /// Takes back what the lost server had open in the editor.
  void forgetConnection() {
    connection_ = nullptr;
    initialized_ = false;
    requests_.connectionLost();
    for (const auto& entry : std::exchange(fromAfar_, {}))
      editor_.notify("$/cancelRequest", Json::object().set("id", entry.first));
    for (const Json& token : std::exchange(progress_, {}))
      editor_.notify("$/progress", {{"token", token}, {"value", {{"kind", "end"}}}});
    if (std::exchange(holdsEdit_, false)) editor_.notify("editor/waiting", Json::object());
  }

  // To the user.

  Task<bool> mayCopy(std::string question, std::stop_token stop) {
    const int64_t number = ++lastNumber_;
    async::Deferred<Json> awaited;
    askedOfEditor_[number] = &awaited;
    const ScopeExit forget([&] { askedOfEditor_.erase(number); });
    Json params = lsp::messageParams(MessageType::info, question);
    for (const char* title : {"Copy", "Cancel"})
      params.edit("actions").push(Json::object().set("title", title));
    editor_.send(callMessage("window/showMessageRequest", std::move(params)).set("id", number));
    const Json answer = co_await awaited.take(stop);
    co_return answer["result"]["title"] == "Copy";
  }

  bool isNative() const {
    return initializeParams_["capabilities"]["experimental"]["lockstep"]["version"].integer() >= 1;
  }

  void tellStatus(std::string_view state, std::string_view message) {
    const bool changed = std::exchange(status_, state) != state;
    if (isNative()) {
      editor_.notify("remote/status", {{"state", state}, {"message", printable(message)}});
    } else if (changed && (state == "reconnecting" || std::exchange(toldOfLoss_, false))) {
      toldOfLoss_ = state == "reconnecting";
      show(toldOfLoss_ ? MessageType::warning : MessageType::info, message);
    }
  }

  void show(MessageType type, std::string_view message) {
    editor_.notify("window/showMessage", lsp::messageParams(type, message));
  }

  void showProblemsOf(const config::Settings& settings) {
    for (const std::string& error : settings.errors) show(MessageType::error, error);
    for (const std::string& warning : settings.warnings) show(MessageType::warning, warning);
  }

  far::Route route_;
  RootMap map_;
  EditorEnd editor_{front::ProtocolStreams::take()};
  OpenRequests requests_;
  OpenDocuments documents_{map_, std::bind_front(&Edge::notifyFar, this)};
  FollowedSessions sessions_{[this](std::string_view method, Json params) {
    if (method == "session/event") requests_.noteEvent(params);
    editor_.notify(method, std::move(params));
  }};
  /// Made by `initialize`.
  std::optional<LocalSide> local_;
  Json initializeParams_;
  /// Set until `initialize` has been answered.
  std::optional<Json> initializeId_;
  Json languageServers_;
  std::vector<std::string> toldRoots_;

  /// These three become true in turn: the link is up, the far server has answered `initialize`, and
  /// it has the sessions open.
  far::Connection* connection_ = nullptr;
  bool initialized_ = false;
  bool ready_ = false;
  async::Condition wanted_;
  std::string status_;
  bool toldOfLoss_ = false;

  /// Requests are numbered afresh in both directions, from this one count.
  int64_t lastNumber_ = 0;
  std::map<int64_t, FarRequest> fromAfar_;
  std::map<int64_t, async::Deferred<Json>*> askedOfFar_;
  std::map<int64_t, async::Deferred<Json>*> askedOfEditor_;
  std::vector<Json> progress_;
  bool holdsEdit_ = false;

  async::TaskGroup tasks_;
  bool shutDown_ = false;
  int exitCode_ = 0;
};

}  // namespace

int runEdge(const Options& options) {
  far::Route route{.command = far::splitCommand(options.command),
                   .timeout = std::chrono::seconds(options.timeoutSeconds)};
  std::vector<FolderPair> pairs(options.maps.size());
  std::ranges::transform(options.maps, pairs.begin(), &FolderPair::parse);
  secrets::keepMemoryPrivate();
  Edge edge(std::move(route), std::move(pairs));
  return async::run(edge.main());
}

}  // namespace lockstep::via
