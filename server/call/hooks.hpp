#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "server/call/tool.hpp"
#include "server/policy/rules.hpp"

namespace lockstep::call {

/// Where extensions join a turn. Each default leaves things as they are.
class Hooks {
 public:
  Hooks() = default;
  Hooks(const Hooks&) = delete;
  Hooks& operator=(const Hooks&) = delete;
  virtual ~Hooks() = default;

  /// Waits until `tools` can offer that tool, if something that is still starting may provide it.
  virtual Task<> awaitTool(SessionContext& /*session*/, std::string /*name*/,
                           std::stop_token /*stop*/) {
    co_return;
  }
  /// The tools on offer, asked before each step. There is no session for `tool/list`.
  virtual Task<Toolset> tools(SessionContext* /*session*/, Toolset builtIn,
                              std::stop_token /*stop*/) {
    co_return builtIn;
  }
  /// Text to append to the system prompt for this turn.
  virtual Task<std::string> beforeTurn(SessionContext& /*session*/, std::stop_token /*stop*/) {
    co_return std::string();
  }
  /// A verdict of `ask` or `deny`, which counts only if it is tighter than policy's.
  virtual Task<std::optional<policy::Verdict>> beforeCall(const Call& /*call*/,
                                                          const policy::Intent& /*intent*/) {
    co_return std::nullopt;
  }
  /// The result that the log and the model get. If it throws, they get the failure instead.
  virtual Task<Json> afterCall(const Call& /*call*/, Json result) { co_return result; }
  /// Whether `afterCall` may hide something. If so, output is not streamed ahead of it.
  virtual bool filtersResults() const { return false; }
  virtual void onEvent(SessionContext& /*session*/, const events::Event& /*event*/) {}

  virtual Task<> closeSession(SessionContext& /*session*/) { co_return; }
  virtual Task<> shutdown() { co_return; }
};

}  // namespace lockstep::call
