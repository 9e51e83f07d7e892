#pragma once

#include <map>
#include <set>
#include <string>

#include "protocol/peer.hpp"
#include "server/api/host.hpp"

namespace lockstep::lsp {

/// Sends a native client `session/state` and `marks/changed`, which follow from the events of the
/// sessions that it has open or attached.
class SessionNews {
 public:
  SessionNews(protocol::Peer& peer, api::Host& host) : peer_(peer), host_(host) {}

  /// Has the methods that change which sessions are shown tell of it.
  void watch(std::map<std::string, api::Method>& methods);
  void onEvent(const std::string& sessionId, const events::Event& event);
  /// The turn is over, and has no `turn.finished`.
  void onLogLost(const std::string& sessionId);

 private:
  /// A running turn.
  struct Turn {
    std::set<std::string> openQuestions;
    /// It is more than an undo or a redo.
    bool didWork = false;
    bool changedFiles = false;
  };

  Task<Json> callAndTell(std::string name, api::Method method, const JsonReader& params,
                         std::stop_token stop);
  void tellState(const std::string& sessionId, std::string_view state, const Json& ended = {});
  void tellMarks();

  protocol::Peer& peer_;
  api::Host& host_;
  std::map<std::string, Turn> turns_;
  bool showsMarks_ = false;
};

}  // namespace lockstep::lsp
