#pragma once

#include <memory>
#include <optional>
#include <string>

#include "server/call/tool.hpp"
#include "server/events/turn.hpp"

namespace lockstep::call {

inline constexpr std::string_view delegateTool = "delegate";
inline constexpr std::string_view finishDraftTool = "finish_draft";

/// How the tools start other sessions and wait for them. The parent is the call's session.
class Subagents {
 public:
  /// The arguments of `delegate`.
  struct Assignment {
    std::string prompt;
    bool draft = false;
    std::optional<std::string> model;

    void fields(auto& f) {
      f("prompt", prompt);
      f("draft", draft);
      f("model", model);
    }
  };

  struct Report {
    std::string sessionId;
    events::TurnFinished ending;
    /// The sub-agent's last words.
    std::string text;
  };

  Subagents() = default;
  Subagents(const Subagents&) = delete;
  Subagents& operator=(const Subagents&) = delete;
  virtual ~Subagents() = default;

  /// How many one session may run at once.
  virtual size_t limit() const = 0;
  /// Throws unless the model can be used. Returns why the user must be asked first, if they must.
  virtual std::optional<std::string> checkModel(const Call& call, const std::string& model) = 0;
  /// Waits for its turn to start, and then for its end. Once a sub-agent has started, the report
  /// says how it ended, also after a cancel.
  virtual Task<Report> run(const Call& call, Assignment assignment) = 0;

  /// These throw `notFound` unless it is the draft of one of the session's own sub-agents.
  virtual Task<std::unique_ptr<Action>> prepareMerge(const Call& call, std::string sessionId) = 0;
  virtual Task<std::unique_ptr<Action>> prepareDiscard(const Call& call, std::string sessionId) = 0;
};

}  // namespace lockstep::call
