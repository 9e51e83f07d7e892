#pragma once

#include <string>

#include "server/agent/pipeline.hpp"

namespace lockstep::agent {

/// Keeps a great many foreign tools out of the model's requests. It is offered one tool to find
/// them and one to call them. Those two never change, so neither a search nor a server's new tools
/// cost the conversation its cache.
class ToolsOnDemand {
 public:
  /// Once there are too many, and from then on, replaces the foreign tools in `offered` with that
  /// pair, and adds the pair to `all`.
  void apply(Session& session, int64_t contextWindow, call::Toolset& offered, call::Toolset& all);

 private:
  /// The programs that had tools when it began, for the model. Empty until then.
  std::string programs_;
};

/// Adds `call_tool`, unless it is there.
void addCallByName(call::Toolset& tools);

/// Turns a call of `call_tool` into a call of the tool that it names, which is then what rules,
/// hooks, the user and the log see.
void unwrapCallByName(CallRequest& call, const call::Toolset& all);

}  // namespace lockstep::agent
