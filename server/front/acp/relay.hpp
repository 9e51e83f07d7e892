#pragma once

#include <deque>
#include <map>
#include <stop_token>
#include <string>
#include <variant>

#include "protocol/peer.hpp"
#include "server/session/host.hpp"

namespace lockstep::acp {

/// Turns one session's events and deltas into `session/update`s and permission requests, in order.
class Relay {
 public:
  Relay(protocol::Peer& peer, session::Host& host, std::string sessionId)
      : peer_(peer), host_(host), sessionId_(std::move(sessionId)) {}

  void onEvent(const events::Event& event);
  void onDelta(call::DeltaKind kind, std::string_view text, const std::string& callId);
  void send(Json update);

  /// Sends the whole log, as `session/load` requires.
  Task<> replay(std::stop_token stop);
  /// Waits until all of the turn has been sent, and gives its stop reason. Throws if it failed.
  Task<std::string> outcomeOf(std::string turnId);
  /// Await it after the session has closed.
  Task<> finish() { return work_.join(); }

 private:
  struct Delta {
    call::DeltaKind kind;
    std::string text;
    std::string callId;
  };
  struct RunningCall {
    std::string output;
    Json::Array diffs;
  };
  struct Ending {
    std::string turnId;
    Json data;
  };

  void enqueue(std::variant<events::Event, Delta> item);
  Task<> drain();
  Task<> translate(const events::Event& event, bool live);
  void translateLiveOnly(const events::Event& event);
  void translate(const Delta& delta);
  void updateCall(const Json& callId, std::string_view status, Json::Array content = {});
  Task<> collectDiffs(const Json& changed);
  Task<std::optional<std::string>> shownText(const Json& digest);
  Task<> ask(Json question, std::stop_token withdrawn);

  protocol::Peer& peer_;
  session::Host& host_;
  std::string sessionId_;
  std::deque<std::variant<events::Event, Delta>> queue_;
  bool draining_ = false;
  std::map<std::string, RunningCall> calls_;
  std::map<std::string, std::stop_source> questions_;
  /// Why the model's last reply ended early, if it did.
  Json stopped_;
  std::deque<Ending> endings_;
  async::Condition ended_;
  async::TaskGroup work_;
};

}  // namespace lockstep::acp
