#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "server/agent/conversation.hpp"
#include "server/agent/limits.hpp"
#include "server/agent/on_demand.hpp"
#include "server/agent/pipeline.hpp"
#include "server/agent/prefix.hpp"
#include "server/agent/session.hpp"
#include "server/model/request_cache.hpp"

namespace lockstep::agent {

/// The loop of one session: ask the model, run its calls, and again. It remembers nothing that is
/// not in the log.
class Agent {
 public:
  explicit Agent(Session& session) : session_(session) {}

  /// Works until the model has answered all that the user has said, and does not wait again once it
  /// has. Throws `Cancelled`, `LimitReached`, or what made the model fail.
  Task<> answer(std::stop_token stop);
  /// Compacts now, whether or not the context is full.
  Task<> compactNow(std::stop_token stop);

 private:
  /// All of a request but its messages.
  struct Step {
    model::ModelInfo model;
    call::Toolset toolset;
    Prefix prefix;
    int64_t fixedTokens = 0;
  };

  /// What the model did with one request.
  struct Move {
    std::vector<CallRequest> calls;
    /// See `model::Reply`.
    std::optional<std::string> flaw;
  };

  Task<> catchUp();
  Task<> brief(const Step& step);
  Task<> addInstructions(std::vector<std::string> touched, std::stop_token stop);
  Task<Step> prepareStep(Topics topics, std::stop_token stop);
  int64_t roomTokens(const Step& step) const;
  Task<bool> makeRoom(const Step& step, std::stop_token stop);
  Task<Move> requestReplyThatFits(const Step& step, std::stop_token stop);
  Task<Move> requestReply(const Step& step, std::stop_token stop);
  Task<std::vector<CallRequest>> recordReply(const Step& step, const model::Reply& reply,
                                             int64_t seenSeq);
  Task<std::vector<CallOutcome>> runCalls(const std::vector<CallRequest>& calls,
                                          const call::Toolset& toolset, std::stop_token stop);
  void checkForFlaws(FlawGuard& guard, const Move& move);
  void checkForRepeats(size_t repeats);

  Session& session_;
  Conversation conversation_;
  model::RequestCache requestCache_;
  ToolsOnDemand onDemand_;
  int64_t appliedSeq_ = 0;
  /// How many tokens the provider counts for each that is estimated. At least 1.
  double tokenScale_ = 1;
};

}  // namespace lockstep::agent
