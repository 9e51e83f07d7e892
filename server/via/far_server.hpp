#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/async/sync.hpp"
#include "server/far/connection.hpp"
#include "server/via/editor_end.hpp"
#include "server/via/followed_sessions.hpp"
#include "server/via/open_documents.hpp"
#include "server/via/open_requests.hpp"
#include "server/via/root_map.hpp"

namespace lockstep::via {

/// Keeps a server running on the far side. It connects again whenever the connection is lost, and
/// brings each new server to where the editor is.
class FarServer {
 public:
  /// The edge's, and they must outlive this.
  struct Parts {
    EditorEnd& editor;
    RootMap& map;
    OpenRequests& requests;
    OpenDocuments& documents;
    FollowedSessions& sessions;
    /// Requests are numbered afresh in both directions, from this one count.
    int64_t& lastNumber;
  };

  FarServer(far::Route route, Parts parts);

  std::function<void()> beforeConnecting;
  /// Throws if the team policy forbids the connection.
  std::function<void()> requireAllowed;
  far::Link::Receiver onFrame;
  /// The server that sent those frames is gone.
  std::function<void()> onLost;

  /// Answers the editor's `initialize` once the first server has. Ends when the editor closes, or
  /// with a lost connection after `stopReconnecting`. If no server starts, it closes the editor.
  Task<> stayConnected(far::Home& home, Json initializeId, Json initializeParams);
  void stopReconnecting() { stopped_ = true; }
  /// For a policy that may have changed. Throws what `requireAllowed` does.
  void hangUpUnlessAllowed();
  /// Cuts short the wait before the next try.
  void want() { wanted_.notify(); }

  /// The editor's `initialize` has no answer yet.
  bool starting() const { return initializeId_.has_value(); }
  bool failedToStart() const { return failedToStart_; }
  /// It has the buffers, and the sessions open.
  bool ready() const { return ready_; }

  /// These three do nothing while there is no server: the next is told how things stand by then.
  void post(Json message);
  void notify(std::string_view method, Json params);
  void lendSettings();
  /// After the map's roots have changed.
  void tellRoots();
  void tellLanguageServers(Json params);
  /// Takes the message if it answers a request that this made itself.
  bool takeOwnAnswer(Json& message);

 private:
  Task<> keepConnecting(far::Home& home);
  Task<> waitToRetry(const Failure& failure, async::Duration pause, std::stop_token stop);
  void refuseToInitialize(const Failure& failure);
  Task<std::string> connectOnce(far::Home& home, std::stop_token stop);
  Task<> restore(std::stop_token stop);
  Task<Json> ask(std::stop_token stop, std::string method, Json params);
  bool isNative() const;
  void tellStatus(std::string_view state, std::string_view message);

  far::Route route_;
  Parts edge_;
  Json initializeParams_;
  std::optional<Json> initializeId_;
  Json languageServers_;
  std::vector<std::string> toldRoots_;
  std::map<int64_t, async::Deferred<Json>*> asked_;

  /// These three become true in turn: the link is up, the far server has answered `initialize`, and
  /// it has the sessions open.
  far::Connection* connection_ = nullptr;
  bool initialized_ = false;
  bool ready_ = false;
  bool stopped_ = false;
  bool failedToStart_ = false;
  async::Condition wanted_;
  std::string status_;
  bool toldOfLoss_ = false;
};

}  // namespace lockstep::via
