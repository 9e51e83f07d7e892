#pragma once

#include <string>
#include <vector>

#include "base/async/task.hpp"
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

/// If the event takes back a file that the parent merged from a sub-agent's draft, that draft no
/// longer counts as merged, and so is not removed without a question. It blocks.
void reopenUndoneDrafts(const Recorder& parent, const events::Event& event);
/// The drafts that this has happened to, found without reading the log. It blocks.
std::vector<std::string> draftsUndoneIn(const Path& parentFolder);

/// After a crash, logs the end of each sub-agent that the turn was waiting for.
Task<> finishInterruptedSubagents(Recorder& parent);

}  // namespace lockstep::session
