#pragma once

#include <string>
#include <vector>

#include "server/config/paths.hpp"
#include "server/events/subagents.hpp"
#include "server/session/requests.hpp"

namespace lockstep::session {

class Recorder;

/// What a sub-agent works under. Its parent sends these anew whenever they change.
struct Terms {
  events::SessionDelegated rights;
  /// What the user has allowed the parent for its session.
  std::vector<std::string> grants;
  /// What the parent's turn has cost, apart from this sub-agent, in US dollars.
  double spentElsewhere = 0;

  bool operator==(const Terms&) const = default;

  void fields(auto& f) {
    f("rights", rights);
    f("grants", grants);
    f("spentElsewhere", spentElsewhere);
  }
};

/// The id for a new session. A sub-agent's folder is marked before it has a log, so that it is
/// never listed as anything else. It blocks.
std::string claimSessionId(const config::Paths& paths, const Options& options);

/// The sub-agents that a log names, in order. It blocks.
std::vector<std::string> subagentsInLog(const Path& sessionFolder);
/// The end of a log that any process may hold. It blocks.
events::LogLink endOfLog(const Path& sessionFolder);

/// After a crash, logs the end of each sub-agent that the turn was waiting for.
Task<> finishInterruptedSubagents(Recorder& parent);

}  // namespace lockstep::session
