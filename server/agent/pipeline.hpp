#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "server/agent/session.hpp"
#include "server/call/tool.hpp"

namespace lockstep::agent {

struct CallRequest {
  std::string callId;
  std::string name;
  Json arguments;
  bool fromModel = false;
  /// Why the call must not run, such as that its arguments were cut off.
  std::optional<std::string> defect;
  /// As in `Call`.
  size_t resultBytes = std::numeric_limits<size_t>::max();
};

struct CallOutcome {
  Json result;
  events::Content content;
  /// The files that it read or wrote.
  std::vector<std::string> paths;
};

/// The one way that a tool runs: validate, hooks, policy, approval, execute, each logged. The call
/// gets exactly one result, whatever goes wrong; this throws only if the log cannot be written.
Task<CallOutcome> runCall(Session& session, const call::Toolset& toolset, CallRequest request,
                          std::stop_token stop);

}  // namespace lockstep::agent
