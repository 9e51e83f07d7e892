#pragma once

#include <deque>
#include <map>
#include <stop_token>
#include <string>
#include <variant>

#include "protocol/peer.hpp"
#include "server/api/host.hpp"
#include "server/events/changes.hpp"
#include "server/events/messages.hpp"
#include "server/events/questions.hpp"
#include "server/events/turn.hpp"

namespace lockstep::acp {

/// Turns one session's events and deltas into `session/update`s and permission requests, in order.
class Relay final : public api::Subscriber {
 public:
  /// It follows the session from now on.
  Relay(protocol::Peer& peer, api::Host& host, std::string sessionId, bool showsForms);

  const std::string& sessionId() const { return sessionId_; }
  /// A relay that shows the turns of another open session in this one's chat.
  std::shared_ptr<Relay> guest(std::string sessionId) const;

  void onEvent(const api::Delivery& delivery) override;
  void onDelta(const std::string& sessionId, const events::Delta& delta) override;
  void onLogLost(const std::string& sessionId, const std::string& turnId,
                 const std::string& message) override;
  bool answersQuestions(const std::string& /*sessionId*/) const override { return showsForms_; }
  void onWarning(const std::string& sessionId, const std::string& message) override;
  void onClosed(const std::string& sessionId) override;
  bool congested() const override { return peer_.congested(); }
  Task<> drained(std::stop_token stop) override;

  void send(Json update);
  /// For the model picker.
  void setModels(std::vector<std::string> models) { models_ = std::move(models); }
  /// With those just `chosen`, which another window that holds the session confirms only later.
  Json configOptions(const api::Options& chosen = {}) const;
  /// Sends the whole log, as `session/load` requires.
  Task<> replay(std::stop_token stop);
  /// Ends once all of the turn has been sent, and gives its stop reason. Throws if it failed.
  Task<std::string> prompt(api::Prompt prompt);
  /// The same for the turn whose id `start` gives, if it gives one. Stopping cancels that turn.
  Task<std::string> follow(Task<std::string> start, std::stop_token stop);
  /// As `finish`, for a session that may stay open.
  Task<> leave();
  /// Await it after the session has closed, and before destroying this.
  Task<> finish() { return work_.join(); }

 private:
  struct Queued {
    events::Event event;
    /// Its text has not been sent as deltas.
    bool replayed = false;
    /// It comes for the first time, so its questions are open and its turn is waited for.
    bool isNew = true;
  };
  struct RunningCall {
    std::string output;
    Json::Array diffs;
  };
  struct Ending {
    std::string turnId;
    events::TurnEnd reason;
    std::string message;
    std::optional<events::EarlyStop> stopped;
  };

  Task<std::string> outcomeOf(std::string turnId);
  bool isGuest() const { return chatId_ != sessionId_; }
  /// A guest's ids could be those of its chat's own calls.
  void qualifyCallId(Json& call) const;
  void enqueue(std::variant<Queued, events::Delta> item);
  Task<> drain();
  Task<> translate(const events::Event& event);
  void translateReplayed(const events::Event& whole);
  void translateNew(const events::Event& event);
  void noteOld(const events::Event& event, bool isNew);
  void translate(const events::Delta& delta);
  void updateCall(const std::string& callId, std::string_view status, Json::Array content = {});
  Task<> collectDiffs(const events::FilesChanged& changed);
  Task<std::optional<std::string>> shownText(const events::LoggedChange::Side& side);
  Task<> ask(events::ApprovalRequested question, std::stop_token withdrawn);
  Task<> ask(events::QuestionAsked asked, std::stop_token withdrawn);

  protocol::Peer& peer_;
  api::Host& host_;
  std::string sessionId_;
  /// The session that the client is told of: this one, unless it is a guest.
  std::string chatId_ = sessionId_;
  bool isDraft_ = host_.summaryOf(sessionId_).draft.has_value();
  bool showsForms_;
  int64_t newestSeq_;
  std::vector<std::string> models_;
  std::deque<std::variant<Queued, events::Delta>> queue_;
  bool draining_ = false;
  bool closed_ = false;
  /// The client's prompts that await their turn's end. With none, a turn is another window's.
  size_t ownPrompts_ = 0;
  /// Those whose `user.message` has yet to come. The client shows them itself.
  size_t unloggedPrompts_ = 0;
  /// The questions that were open when this began to follow, as far as the replay has got.
  std::map<std::string, events::Event> oldQuestions_;
  std::map<std::string, RunningCall> calls_;
  std::map<std::string, std::stop_source> questions_;
  /// Why the model's last reply ended early, if it did.
  std::optional<events::EarlyStop> stopped_;
  std::deque<Ending> endings_;
  /// A turn has ended, or the queue has been emptied.
  async::Condition progressed_;
  async::TaskGroup work_;
  api::Subscription subscription_;
};

}  // namespace lockstep::acp
