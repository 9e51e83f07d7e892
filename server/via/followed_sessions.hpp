#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/async/task.hpp"
#include "protocol/json.hpp"

namespace lockstep::via {

/// Knows which sessions the editor has open and how far it has read them, so that after a lost
/// connection it gets each missed event once, and in order.
class FollowedSessions {
 public:
  /// A far server could otherwise name any number.
  static constexpr size_t most = 4096;

  using Notify = std::function<void(std::string_view method, Json params)>;
  using Ask = std::function<Task<Json>(std::string method, Json params)>;

  /// `notify` sends to the editor.
  explicit FollowedSessions(Notify notify) : notify_(std::move(notify)) {}

  /// Passes on one of the far server's `session/` notifications, unless the editor has had it or
  /// will get it from the log.
  void take(std::string_view method, Json params);
  /// For each of the editor's requests that has succeeded.
  void noteAnswer(std::string_view method, const Json& params, const Json& result);

  /// Opens them in a new far server. `ask` throws `Cancelled` if that connection is lost too.
  Task<> catchUp(Ask ask);

 private:
  struct Session {
    /// The editor has asked to open it. Others were opened for it, as for a rewrite.
    bool opened = false;
    int64_t lastSeq = 0;
    /// Up to here, the events were delivered from the log.
    int64_t replayedTo = 0;
    /// Set while it is being caught up with: the latest event that was announced meanwhile.
    std::optional<int64_t> announced;
    std::string lastTurn;
    std::string openTurn;
    /// One that a prompt was answered with, and that has not started.
    std::string promisedTurn;
    int64_t openQuestions = 0;
    /// The reason of the last turn to end. While catching up, of one whose end the editor missed.
    Json lastEnd;
    /// From the last `session/state`.
    std::optional<std::string> title;
    bool shownBusy = false;

    bool mayBeForgotten() const { return !opened && openTurn.empty() && promisedTurn.empty(); }
  };

  Session* find(const std::string& sessionId);
  void deliver(Session& session, Json params);
  Task<> replay(const Ask& ask, std::string sessionId);
  void settle(const std::string& sessionId, const std::string& failure);

  Notify notify_;
  std::map<std::string, Session> sessions_;
};

}  // namespace lockstep::via
