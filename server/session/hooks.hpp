#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "server/policy/rules.hpp"
#include "server/tools/tool.hpp"

namespace lockstep::session {

/// Where extensions join a turn. Each default leaves things as they are.
class Hooks {
 public:
  Hooks() = default;
  Hooks(const Hooks&) = delete;
  Hooks& operator=(const Hooks&) = delete;
  virtual ~Hooks() = default;

  /// Waits until `tools` can offer that tool, if something that is still starting may provide it.
  virtual Task<> awaitTool(Scope& /*session*/, std::string /*name*/, std::stop_token /*stop*/) {
    co_return;
  }
  /// The tools on offer, asked before each step. There is no session for `tool/list`.
  virtual Task<tools::Toolset> tools(Scope* /*session*/, tools::Toolset builtIn,
                                     std::stop_token /*stop*/) {
    co_return builtIn;
  }
  /// The text that the model is given for what the user typed.
  virtual Task<std::string> expandPrompt(std::string text) { co_return text; }
  /// Text to append to the system prompt for this turn.
  virtual Task<std::string> beforeTurn(Scope& /*session*/, std::stop_token /*stop*/) {
    co_return std::string();
  }
  /// A verdict of `ask` or `deny`, which counts only if it is tighter than policy's.
  virtual Task<std::optional<policy::Verdict>> beforeCall(const tools::Call& /*call*/,
                                                          const policy::Intent& /*intent*/) {
    co_return std::nullopt;
  }
  /// The result that the log and the model get. If it throws, they get the failure instead.
  virtual Task<Json> afterCall(const tools::Call& /*call*/, Json result) { co_return result; }
  /// Whether `afterCall` may hide something. If so, output is not streamed ahead of it.
  virtual bool filtersResults() const { return false; }
  virtual void onEvent(Scope& /*session*/, const journal::Event& /*event*/) {}

  virtual Task<> closeSession(Scope& /*session*/) { co_return; }
  virtual Task<> shutdown() { co_return; }
};

}  // namespace lockstep::session
