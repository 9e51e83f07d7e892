#pragma once

#include <csignal>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/async/loop.hpp"
#include "base/async/scope.hpp"
#include "server/api/host.hpp"
#include "server/events/turn.hpp"
#include "server/front/terminal/asker.hpp"

namespace lockstep::terminal {

inline constexpr int exitCancelled = 128 + SIGINT;

/// The base of a subcommand that runs turns. It follows each session that the subcommand opens,
/// puts their questions to the user one at a time, and cancels their turns on Ctrl-C.
class SessionCommand : public api::Subscriber {
 public:
  SessionCommand(const config::Paths& paths, const config::Settings& settings, const Path& root);

  /// Runs the work, and then shuts the host down.
  template <typename T>
  T run(Task<T> work) {
    return async::run(supervise(std::move(work)));
  }

  void onEvent(const api::Delivery& delivery) final;
  void onDelta(const std::string& /*sessionId*/, const events::Delta& /*delta*/) override {}
  void onLogLost(const std::string& sessionId, const std::string& turnId,
                 const std::string& message) override;
  void onClosed(const std::string& sessionId) override;
  void onWarning(const std::string& sessionId, const std::string& message) override;
  bool answersQuestions(const std::string& /*sessionId*/) const override {
    return asker_ != nullptr;
  }

 protected:
  virtual void show(const api::Delivery& delivery) = 0;
  /// A question has come or gone, a turn has ended, or the host is about to shut down.
  virtual void onChange() {}
  /// What goes before a session's questions and warnings, where there are several sessions.
  virtual std::string labelOf(const std::string& /*sessionId*/) const { return {}; }

  /// Makes a request that Ctrl-C cancels.
  Task<Json> request(std::string method, Json params);
  /// The same for one that is a turn. It ends once that turn's events have been shown.
  Task<Json> requestTurn(std::string method, Json params);
  /// Awaits `start`, which gives the id of a turn or else nothing, and then that turn's end.
  Task<events::TurnFinished> follow(std::string sessionId, Task<std::string> start);

  bool hasQuestions() const { return !questions_.empty(); }
  std::stop_token interruption() const { return interruption_.get_token(); }
  bool interrupted() const { return interruption_.stop_requested(); }
  bool shuttingDown() const { return shuttingDown_; }

  Terminal out_{stdout};
  Terminal errors_{stderr};
  /// Null if there is no terminal to ask at.
  std::unique_ptr<Asker> asker_ = Asker::open(errors_);
  api::Host host_;
  async::TaskGroup background_;

 private:
  /// Another window's turn may come first, and a turn may end before its id is known.
  struct Endings {
    std::map<std::string, events::TurnFinished> byTurn;
    /// Why no more will come.
    std::optional<std::string> lost;
  };

  template <typename T>
  Task<T> supervise(Task<T> work) {
    const async::SignalWatch signals(stopSignals_, [this](int /*signal*/) { interrupt(); });
    co_return co_await async::finally(std::move(work), shutdown());
  }
  Task<> shutdown();
  void interrupt();
  void noteChange();
  Task<> approve(std::string sessionId, events::Event event, std::stop_token withdrawn);
  Task<> answer(std::string sessionId, events::QuestionAsked asked, std::stop_token withdrawn);

  const std::vector<int> stopSignals_ = {SIGINT, SIGTERM, SIGHUP};
  std::map<std::string, Endings> endings_;
  /// By the ids of the session and of the question.
  std::map<std::pair<std::string, std::string>, std::stop_source> questions_;
  /// What the user has said to Lockstep's own questions, which each attempt would put again.
  std::map<std::string, std::optional<std::string>> ownAnswers_;
  async::Mutex asking_;
  async::Condition changed_;
  std::stop_source interruption_;
  bool shuttingDown_ = false;
};

/// Prints a line of JSON, which escapes control characters itself.
void printJsonLine(std::string line);

}  // namespace lockstep::terminal
