#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/async/scope.hpp"
#include "server/api/host.hpp"
#include "server/api/windows.hpp"
#include "server/call/subagents.hpp"

namespace lockstep::api {

/// The parent's side of one sub-agent's turn. It follows the child as a front end would, so it is
/// all one whether that is held here or by a draft's process. It shows the child's progress, asks
/// its questions again, counts its cost, and keeps it to the parent's rights.
class SubagentTurn final : public Subscriber {
 public:
  /// Adds the requests that it sends, for the process that holds the child. Only other Locksteps
  /// can call them.
  static void serve(Windows& windows, session::Sessions& sessions);

  SubagentTurn(Host& host, Windows& windows, session::Sessions& sessions, session::Recorder& parent,
               events::SubagentStarted child);

  /// Logs the start and the end. The child must be open, and idle.
  Task<call::Subagents::Report> run(std::string prompt, std::stop_token stop);

  void onEvent(const Delivery& delivery) override;
  void onDelta(const std::string& /*sessionId*/, const events::Delta& /*delta*/) override {}
  /// The request that runs the turn fails too.
  void onLogLost(const std::string& /*sessionId*/, const std::string& /*turnId*/,
                 const std::string& /*message*/) override {}
  void onWarning(const std::string& sessionId, const std::string& message) override;
  bool answersQuestions(const std::string& /*sessionId*/) const override {
    return parent_.canAskUser();
  }

 private:
  Task<> work(std::string prompt, std::stop_token stop);
  Task<session::Terms> terms();
  Task<> keepTerms(session::Terms sent, std::stop_token stop);
  Task<> awaitRemoteCancel();
  Task<> readRest();
  Task<call::Subagents::Report> report(std::stop_token stop);

  void note(const events::Event& event, const std::string& hash);
  void passOn(const events::Event& event);
  void show(std::string_view line);
  Task<> askApproval(events::Event event, std::stop_token withdrawn, std::stop_token stop);
  Task<> askQuestion(events::QuestionAsked asked, std::stop_token withdrawn, std::stop_token stop);

  Host& host_;
  Windows& windows_;
  session::Sessions& sessions_;
  session::Recorder& parent_;
  events::SubagentStarted child_;
  /// Set while the child works.
  async::TaskScope* scope_ = nullptr;
  /// The child's open approvals and questions, by their ids there.
  std::map<std::string, std::stop_source> asked_;
  /// The answers of "for this session" whose `grant.added` has yet to come.
  size_t grantsDue_ = 0;
  events::LogLink link_;
  events::Spending spent_;
  events::Event lastWords_;
  std::optional<events::Event> ending_;
  /// Why the turn could not be seen to its end.
  std::optional<events::Error> failure_;
};

}  // namespace lockstep::api
