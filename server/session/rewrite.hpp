#pragma once

#include <optional>
#include <string>

#include "server/session/sessions.hpp"

namespace lockstep::session {

struct RewriteRequest {
  std::string uri;
  workspace::Range range;
  /// The buffer's, which the range is for.
  int64_t version = 0;
  std::string instruction;
  std::optional<std::string> model;
};

struct StartedRewrite {
  std::string sessionId;
  std::string turnId;
};

/// Has a model rewrite a range of an open buffer, in one request and in a session of its own. The
/// answer is written by `apply_patch`, under the same rules and hooks as any other edit.
Task<StartedRewrite> startRewrite(Sessions& sessions, RewriteRequest request);

}  // namespace lockstep::session
