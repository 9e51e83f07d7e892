#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/cli/context.hpp"
#include "server/journal/catalog.hpp"

namespace lockstep::cli {

/// The project's sessions that work in the current folder, above it or below it, the latest first.
std::vector<journal::Summary> sessionsAround(const config::Paths& paths);

/// The workspace of a conversation that starts in the current folder: the nearest folder that has
/// project settings. Or else, in a repository, the outermost that has sessions, or its top; and
/// outside one, the nearest that has sessions.
Path currentProject(const config::Paths& paths);

/// The id that is `prefix`, or else the only one that begins so. Throws `notFound`, or
/// `invalidArguments` if there are several.
std::string completeSessionId(const config::Paths& paths, const std::string& prefix);

struct ChosenSession {
  std::string sessionId;
  /// The workspace to open it in.
  Path root;
  std::optional<events::DraftStatus> draft;
};

/// Which sessions can be "the latest".
enum class Purpose {
  review,
  /// No new turn goes unasked to a draft, nor to a session in a subfolder, which does not have the
  /// settings of the folders above it.
  goingOn,
  goingOnInDraft,
};

/// The session that `prefix` names, or with no prefix the latest of `sessionsAround`.
ChosenSession chooseSession(const config::Paths& paths, const std::optional<std::string>& prefix,
                            Purpose purpose = Purpose::review);

/// The draft that `prefix` names, or with no prefix the latest open one that is no sub-agent's.
journal::Summary chooseDraft(const config::Paths& paths, const std::optional<std::string>& prefix);

}  // namespace lockstep::cli
