#include "server/via/far_server.hpp"

#include <fmt/format.h>

#include "base/digest.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "server/via/crossing.hpp"

namespace lockstep::via {
namespace {

using lsp::MessageType;

constexpr std::chrono::milliseconds firstPause{100};
constexpr std::chrono::milliseconds longestPause{30'000};
constexpr int mostQuickRetries = 20;

}  // namespace

FarServer::FarServer(far::Route route, Parts parts) : route_(std::move(route)), edge_(parts) {
  route_.name = randomHex(6);
  route_.onProgress = [this](const std::string& message) {
    edge_.editor.notify("window/logMessage", lsp::messageParams(MessageType::warning, message));
    tellStatus(initializeId_ ? "connecting" : "reconnecting", message);
  };
}

void FarServer::post(Json message) {
  if (connection_ != nullptr) connection_->link().post(std::move(message));
}

void FarServer::notify(std::string_view method, Json params) {
  if (initialized_) post(callMessage(method, std::move(params)));
}

void FarServer::lendSettings() {
  if (connection_ != nullptr) connection_->lendSettings();
}

void FarServer::hangUpUnlessAllowed() {
  try {
    requireAllowed();
  } catch (const Failure& refusal) {
    if (connection_ != nullptr) connection_->link().end(refusal.what());
    throw;
  }
}

void FarServer::tellLanguageServers(Json params) {
  languageServers_ = std::move(params);
  notify("editor/languageServers", languageServers_);
}

bool FarServer::takeOwnAnswer(Json& message) {
  const auto own = asked_.find(message["id"].integer());
  if (own == asked_.end()) return false;
  own->second->set(std::move(message));
  return true;
}

Task<> FarServer::stayConnected(far::Home& home, Json initializeId, Json initializeParams) {
  // Not a coroutine, so that `starting` holds as soon as this returns.
  initializeId_ = std::move(initializeId);
  initializeParams_ = std::move(initializeParams);
  return keepConnecting(home);
}

Task<> FarServer::keepConnecting(far::Home& home) {
  const std::stop_token stop = edge_.editor.closeToken();
  tellStatus("connecting", fmt::format("Connecting through {}.", route_.label()));
  int shortLives = 0;
  for (std::chrono::milliseconds pause = firstPause; !stop.stop_requested() && !stopped_;) {
    Failure failure = Cancelled();
    const auto started = std::chrono::steady_clock::now();
    try {
      const std::string why = co_await connectOnce(home, stop);
      failure = Failure(Fault::ioError, "The connection was lost. " + why);
    } catch (const Failure& refused) {
      failure = refused;
    } catch (const std::exception& error) {
      failure = Failure(Fault::ioError, error.what());
    }
    const bool worked = std::exchange(ready_, false);
    if (stop.stop_requested() || stopped_) break;
    if (initializeId_) {
      refuseToInitialize(failure);
      break;
    }
    // A server that fails soon after each start must not be started for ever at full speed.
    shortLives = std::chrono::steady_clock::now() - started < longestPause ? shortLives + 1 : 0;
    pause =
        worked && shortLives <= mostQuickRetries ? firstPause : std::min(2 * pause, longestPause);
    edge_.requests.trouble = failure.what();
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
Task<> FarServer::waitToRetry(const Failure& failure, async::Duration pause, std::stop_token stop) {
  if (failure.fault() == Fault::denied) {
    edge_.editor.show(MessageType::error, failure.what());
    edge_.requests.failAll(failure);
    co_await wanted_.wait(stop);
    co_return;
  }
  async::Timer timer;
  timer.start(pause, [this] { wanted_.notify(); });
  co_await wanted_.wait(stop);
}

void FarServer::refuseToInitialize(const Failure& failure) {
  edge_.requests.failAll(failure);
  edge_.editor.send(errorMessage(*initializeId_, failure));
  // Some editors show only this.
  fmt::print(stderr, "lockstep: {}\n", printable(failure.what()));
  failedToStart_ = true;
  edge_.editor.close();
}

/// Returns why it ended.
Task<std::string> FarServer::connectOnce(far::Home& home, std::stop_token stop) {
  beforeConnecting();
  requireAllowed();
  far::Route route = route_;
  route.folders = edge_.map.farFolders();
  const std::unique_ptr<far::Connection> connection =
      co_await far::Connection::open(home, route, stop);
  edge_.map.setResolved(route.folders, connection->folders());
  connection_ = connection.get();
  async::Deadline alive(stop);
  async::TaskGroup restoring;
  restoring.spawn(restore(alive.token()));
  co_await connection->link().run(onFrame, stop);
  alive.stop();
  co_await restoring.join();
  connection_ = nullptr;
  initialized_ = false;
  edge_.requests.connectionLost();
  onLost();
  co_return co_await connection->close();
}

/// Brings a new far server to where the editor is. The buffers go first, since opening a session
/// may finish a write that the last server had begun.
Task<> FarServer::restore(std::stop_token stop) {
  try {
    // The policy may have changed during the login.
    requireAllowed();
    toldRoots_ = edge_.map.farRootUris();
    Json result =
        co_await ask(stop, "initialize", initializeParamsForFar(edge_.map, initializeParams_));
    async::throwIfCancelled(stop);
    initialized_ = true;
    const bool first = initializeId_.has_value();
    if (first) {
      resultToEditor(edge_.map, "initialize", result);
      edge_.editor.send(
          resultMessage(*std::exchange(initializeId_, std::nullopt), std::move(result)));
    }
    if (!languageServers_.isNull()) notify("editor/languageServers", languageServers_);
    tellRoots();
    edge_.documents.sendAll();
    FollowedSessions::Ask askIt = std::bind_front(&FarServer::ask, this, stop);
    co_await edge_.sessions.catchUp(std::move(askIt));
    async::throwIfCancelled(stop);
    ready_ = true;
    edge_.requests.connectionReady();
    if (!first && isNative()) edge_.editor.notify("marks/changed", Json::object());
    tellStatus("connected", fmt::format("Connected through {}.", route_.label()));
  } catch (const Failure& failure) {
    if (!stop.stop_requested()) connection_->link().end(failure.what());
  }
}

/// Throws `Cancelled` once the connection is lost.
Task<Json> FarServer::ask(std::stop_token stop, std::string method, Json params) {
  const int64_t number = ++edge_.lastNumber;
  async::Deferred<Json> awaited;
  asked_[number] = &awaited;
  const ScopeExit forget([&] { asked_.erase(number); });
  Json message = callMessage(method, std::move(params));
  connection_->link().post(std::move(message.set("id", number)));
  Json answer = co_await awaited.take(stop);
  if (answer.contains("error"))
    throw Failure(Fault::ioError, printable(firstLine(answer["error"]["message"].text(), 1000)));
  co_return std::move(answer.edit("result"));
}

void FarServer::tellRoots() {
  const std::vector<std::string> after = edge_.map.farRootUris();
  if (!initialized_ || after == toldRoots_) return;
  const std::vector<std::string> before = std::exchange(toldRoots_, after);
  const auto onlyIn = [](const auto& these, const auto& those) {
    Json folders = Json::array();
    for (const std::string& uri : these) {
      if (std::ranges::count(those, uri) == 0) folders.push(Json::object().set("uri", uri));
    }
    return folders;
  };
  notify("workspace/didChangeWorkspaceFolders",
         {{"event", {{"added", onlyIn(after, before)}, {"removed", onlyIn(before, after)}}}});
}

bool FarServer::isNative() const {
  return initializeParams_["capabilities"]["experimental"]["lockstep"]["version"].integer() >= 1;
}

void FarServer::tellStatus(std::string_view state, std::string_view message) {
  const bool changed = std::exchange(status_, state) != state;
  if (isNative()) {
    edge_.editor.notify("remote/status", {{"state", state}, {"message", printable(message)}});
  } else if (changed && (state == "reconnecting" || std::exchange(toldOfLoss_, false))) {
    toldOfLoss_ = state == "reconnecting";
    edge_.editor.show(toldOfLoss_ ? MessageType::warning : MessageType::info, message);
  }
}

}  // namespace lockstep::via
