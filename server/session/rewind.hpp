#pragma once

#include <string>
#include <vector>

#include "server/session/sessions.hpp"

namespace lockstep::session {

/// A prompt that began a turn. Those that steered one are not listed.
struct PastPrompt {
  std::string turnId;
  std::string time;
  events::UserMessage message;
  /// The `turn.started`.
  int64_t startSeq = 0;
  /// How many files the turn changed.
  size_t files = 0;
};

/// Oldest first.
Task<std::vector<PastPrompt>> promptsOf(Session& session);

struct Rewound {
  /// Nothing in a dry run.
  std::optional<std::string> forkId;
  review::UndoResult undone;
  events::UserMessage prompt;
};

/// Undoes that turn and all later ones in one step, and opens a fork from just before it.
Task<Rewound> rewind(Sessions& sessions, std::shared_ptr<Session> session, std::string turnId,
                     bool dryRun, std::stop_token stop);

}  // namespace lockstep::session
