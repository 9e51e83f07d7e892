#pragma once

#include <deque>
#include <list>
#include <variant>

#include "server/api/host.hpp"
#include "server/front/terminal/chat/display.hpp"

namespace lockstep::terminal {

/// The session that the conversation shows. It passes that session's events to the display, and
/// puts its questions to the user. A new one is made only by its first prompt.
class ShownSession final : public api::Subscriber {
 public:
  ShownSession(api::Host& host, Display& display, async::TaskGroup& tasks)
      : host_(host), display_(display), tasks_(tasks) {}

  api::Host& host() { return host_; }
  const Path& root() const { return host_.root(); }

  /// Whether `--allow` was given, which cannot apply to a session that another window holds.
  bool allows = false;

  /// As `session/prompt` takes its `context`. They go with the next prompt.
  Json attachments;

  bool isDraft() const { return display_.transcript.inDraft; }
  /// Empty until the session is made.
  const std::string& id() const { return id_; }

  /// A request of the protocol. This session's id is added unless `params` has one.
  Task<Json> request(std::string method, Json params, std::stop_token stop);
  Task<Json> request(std::string method, std::stop_token stop) {
    return request(std::move(method), Json::object(), std::move(stop));
  }

  /// Sessions that were shown before stay open, so their turns and commands go on.
  void startNew();
  /// The same, but the first prompt makes a draft, here or on a target, in this session's mode.
  void startDraft(std::optional<std::string> target);
  /// Also one that another window holds. With `quietly`, its earlier events are not printed.
  Task<> open(std::string sessionId, bool quietly, std::stop_token stop);
  /// Any of `mode`, `model` and `effort`.
  Task<> configure(Json options, std::stop_token stop);
  Task<> prompt(std::string text, std::stop_token stop);
  Task<> cancel();
  /// Withdraws the open questions, so that nothing waits for the user.
  void stopAsking();

  void onEvent(const api::Delivery& delivery) override;
  void onDelta(const std::string& sessionId, const events::Delta& delta) override;
  void onLogLost(const std::string& sessionId, const std::string& turnId,
                 const std::string& message) override;
  void onWarning(const std::string& sessionId, const std::string& message) override;
  bool answersQuestions(const std::string& /*sessionId*/) const override { return true; }

 private:
  struct Question {
    std::string id;
    events::Event event;
    std::stop_source withdrawn;
  };

  void leave();
  void showKind(const std::optional<events::DraftStatus>& draft, bool isSubagent);
  void showChosenOptions();
  void enqueue(std::variant<events::Event, events::Delta> item);
  /// Large strings are read back in first, so events wait their turn.
  Task<> showQueued();
  void trackQuestions(const events::Event& event);
  Task<> askAll();
  Task<> ask(const Question& question);

  api::Host& host_;
  Display& display_;
  async::TaskGroup& tasks_;
  std::string id_;
  /// What the user has chosen, for the next new session.
  Json options_ = Json::object();
  std::optional<std::string> target_;
  /// That of the session from which the draft that is yet to be made was started.
  std::optional<config::Mode> draftMode_;
  api::Subscription subscription_;
  std::deque<std::variant<events::Event, events::Delta>> queued_;
  bool showing_ = false;
  async::Condition shown_;
  std::list<Question> questions_;
  bool asking_ = false;
};

}  // namespace lockstep::terminal
