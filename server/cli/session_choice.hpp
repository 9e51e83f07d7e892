#pragma once

#include <optional>
#include <string>

#include "server/cli/context.hpp"

namespace lockstep::cli {

/// The nearest folder that has sessions, from the current one up to its repository's top. The
/// current folder if there is none.
Path projectWithSessions(const config::Paths& paths);

struct ChosenSession {
  std::string sessionId;
  /// The workspace to open it in.
  Path root;
};

/// The session whose id begins with `prefix`, or with no prefix the project's latest. Throws
/// `notFound`, or `invalidArguments` if several begin so.
ChosenSession chooseSession(const config::Paths& paths, const std::optional<std::string>& prefix);

}  // namespace lockstep::cli
