#include "server/via/edge.hpp"

#include <fmt/format.h>

#include <csignal>

#include "base/scope_exit.hpp"
#include "server/front/lsp/initialize_params.hpp"
#include "server/front/lsp/window.hpp"
#include "server/secrets/memory.hpp"
#include "server/via/crossing.hpp"
#include "server/via/editor_end.hpp"
#include "server/via/far_server.hpp"
#include "server/via/followed_sessions.hpp"
#include "server/via/local_side.hpp"
#include "server/via/open_documents.hpp"
#include "server/via/open_requests.hpp"

namespace lockstep::via {
namespace {

using lsp::MessageType;
namespace rpc = protocol::rpc;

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

/// Routes the messages between the editor and whichever far server there is.
class Edge {
 public:
  /// `command` is the route's as it was given, which is how the team policy lists it.
  Edge(std::string command, far::Route route, std::vector<FolderPair> pairs)
      : map_(std::move(pairs)),
        requests_([this](Json message) { editor_.send(std::move(message)); }, route.timeout),
        far_(askingToCopy(std::move(route)),
             {editor_, map_, requests_, documents_, sessions_, lastNumber_}) {
    editor_.onMessage = [this](Json message) { fromEditor(std::move(message)); };
    editor_.onUnreadable = [this](std::string_view text) { documents_.noteUnreadable(text); };
    documents_.onWithdrawn = [this](const Path& path) {
      editor_.show(
          MessageType::warning,
          fmt::format("{} has become a link to a file that stays on this machine, so Lockstep no "
                      "longer sees its buffer. Remove the link, and open it again.",
                      printable(path.native())));
    };
    requests_.send = std::bind_front(&Edge::sendRequest, this);
    far_.beforeConnecting = [this] { refreshSettings(); };
    far_.requireAllowed = [this, command = std::move(command)] { local_->requireAllowed(command); };
    far_.onFrame = std::bind_front(&Edge::fromFar, this, editor_.closeToken());
    far_.onLost = [this] { forgetServer(); };
  }

  Task<int> main() {
    const std::vector<int> stopSignals = {SIGINT, SIGTERM, SIGHUP};
    const async::SignalWatch signals(stopSignals, [this](int /*signal*/) { editor_.close(); });
    co_await editor_.serve();
    requests_.failAll(Cancelled());
    co_await tasks_.join();
    if (local_) co_await local_->home().close();
    co_await editor_.finish();
    co_return far_.failedToStart() ? 1 : exitCode_;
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
    if (method != "shutdown") far_.hangUpUnlessAllowed();
    // The user's AGENTS.md may have changed too.
    if (changed || method == "session/prompt") far_.lendSettings();
    shutDown_ = method == "shutdown";
    if (shutDown_) far_.stopReconnecting();
    if (method == "setup/next") {
      tasks_.spawn(setUpModel(id, std::move(params)));
    } else if (shutDown_ && !far_.ready()) {
      requests_.failAll(Cancelled());
      editor_.send(resultMessage(id, nullptr));
    } else if (const Json nothing = emptyAnswerTo(method, params); !nothing.isNull()) {
      editor_.send(resultMessage(id, nothing));
    } else {
      requests_.add(++lastNumber_, id, method, std::move(params));
      if (!isAskedUnbidden(method)) far_.want();
    }
  }

  /// Editors ask these of every file that they show, and may wait for code actions. Null for a
  /// request that is to be sent on.
  Json emptyAnswerTo(const std::string& method, const Json& params) const {
    if (method == "textDocument/codeAction" &&
        ((!far_.ready() && !far_.starting()) || !map_.toFar(params["textDocument"]["uri"].text())))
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
    tasks_.spawn(far_.stayConnected(local_->home(), id, std::move(params)));
  }

  void addRoot(const Path& folder) {
    if (map_.addRoot(folder)) return;
    editor_.show(
        MessageType::warning,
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
        far_.notify(method, Json::object().set("id", number));
    } else if (method == "initialized") {
      showProblemsOf(local_->settings());
      far_.notify(method, Json::object());
    } else if (method == "workspace/didChangeWorkspaceFolders") {
      changeRoots(JsonReader(params, "params")["event"]);
    } else if (method == "editor/languageServers") {
      far_.tellLanguageServers(params);
    } else if (method == "window/workDoneProgress/cancel") {
      far_.notify(method, params);
    }
  }

  void changeRoots(const JsonReader& event) {
    for (const Path& folder : lsp::foldersIn(event["removed"])) map_.removeRoot(folder);
    for (const Path& folder : lsp::foldersIn(event["added"])) {
      addRoot(folder);
      local_->distrust(folder);
    }
    far_.tellRoots();
    documents_.reshare();
  }

  void takeEditorsAnswer(Json message) {
    const int64_t number = message["id"].integer();
    if (const auto own = askedOfEditor_.find(number); own != askedOfEditor_.end()) {
      own->second->set(std::move(message));
      return;
    }
    const auto asked = fromAfar_.extract(number);
    if (!asked) return;
    const FarRequest& request = asked.mapped();
    try {
      if (message.contains("result")) resultToFar(map_, request.method, message.edit("result"));
      message.set("id", request.id);
    } catch (const Failure& failure) {
      message = errorMessage(request.id, failure);
    }
    far_.post(std::move(message));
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

  void sendRequest(int64_t number, const OpenRequests::Request& request) {
    Json params = request.params;
    if (requestToFar(map_, request.method, params) > 0 && request.method == "session/prompt") {
      editor_.show(
          MessageType::warning,
          "Files that are sensitive or outside the workspace were left out of the prompt: they "
          "stay on this machine.");
    }
    Json message = callMessage(request.method, std::move(params));
    far_.post(std::move(message.set("id", number)));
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
    if (far_.takeOwnAnswer(message)) return;
    const std::optional<OpenRequests::Request> request = requests_.take(message["id"].integer());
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
      far_.post(errorMessage(id, failure));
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

  /// Takes back what the lost server had open in the editor.
  void forgetServer() {
    for (const auto& entry : std::exchange(fromAfar_, {}))
      editor_.notify("$/cancelRequest", Json::object().set("id", entry.first));
    for (const Json& token : std::exchange(progress_, {}))
      editor_.notify("$/progress", {{"token", token}, {"value", {{"kind", "end"}}}});
    if (std::exchange(holdsEdit_, false)) editor_.notify("editor/waiting", Json::object());
  }

  // To the user.

  far::Route askingToCopy(far::Route route) {
    route.offerCopy = std::bind_front(&Edge::offerCopy, this);
    return route;
  }

  Task<far::CopyAnswer> offerCopy(std::string question, std::stop_token stop) {
    const int64_t number = ++lastNumber_;
    async::Deferred<Json> awaited;
    askedOfEditor_[number] = &awaited;
    const ScopeExit forget([&] { askedOfEditor_.erase(number); });
    Json params = lsp::messageParams(MessageType::info, question);
    for (const char* title : {"Copy", "Cancel"})
      params.edit("actions").push(Json::object().set("title", title));
    editor_.send(callMessage("window/showMessageRequest", std::move(params)).set("id", number));
    const Json answer = co_await awaited.take(stop);
    const bool agreed = answer["result"]["title"] == "Copy";
    co_return agreed ? far::CopyAnswer::agreed : far::CopyAnswer::declined;
  }

  void showProblemsOf(const config::Settings& settings) {
    for (const std::string& error : settings.errors) editor_.show(MessageType::error, error);
    for (const std::string& warning : settings.warnings)
      editor_.show(MessageType::warning, warning);
  }

  RootMap map_;
  EditorEnd editor_{front::ProtocolStreams::take()};
  OpenRequests requests_;
  OpenDocuments documents_{map_, [this](std::string_view method, Json params) {
                             far_.notify(method, std::move(params));
                           }};
  FollowedSessions sessions_{[this](std::string_view method, Json params) {
    if (method == "session/event") requests_.noteEvent(params);
    editor_.notify(method, std::move(params));
  }};
  /// Made by `initialize`.
  std::optional<LocalSide> local_;

  int64_t lastNumber_ = 0;
  FarServer far_;

  std::map<int64_t, FarRequest> fromAfar_;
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
  Edge edge(options.command, std::move(route), std::move(pairs));
  return async::run(edge.main());
}

}  // namespace lockstep::via
