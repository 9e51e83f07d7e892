#include "server/cli/session_choice.hpp"

#include <fmt/format.h>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "server/journal/catalog.hpp"
#include "workspace/paths/git_layout.hpp"

namespace lockstep::cli {

Path projectWithSessions(const config::Paths& paths) {
  const Path here = std::filesystem::current_path();
  const std::optional<workspace::GitLayout> git = workspace::findGitLayout(here);
  std::optional<Path> nearest;
  for (const journal::Summary& session : journal::listSessions(paths, {})) {
    const Path& root = session.root;
    if (root.empty() || !isWithin(here, root)) continue;
    // One run in the home folder must not make it the project of every folder below.
    if (root != here && (git ? !isWithin(root, git->workTree) : isWithin(paths.home, root)))
      continue;
    if (!nearest || isWithin(root, *nearest)) nearest = root;
  }
  return nearest.value_or(here);
}

ChosenSession chooseSession(const config::Paths& paths, const std::optional<std::string>& prefix) {
  const Path project = projectWithSessions(paths);
  if (!prefix) {
    std::vector<journal::Summary> own = journal::listSessions(paths, project);
    std::erase_if(own, [](const journal::Summary& session) { return session.isRewrite; });
    if (own.empty()) {
      throw Failure(Fault::notFound,
                    "This project has no sessions yet. Start one with `lockstep run PROMPT`.");
    }
    return {own.front().sessionId, project};
  }
  std::vector<journal::Summary> found = journal::listSessions(paths, {});
  std::erase_if(found, [&](const journal::Summary& session) {
    return prefix->empty() || !session.sessionId.starts_with(*prefix);
  });
  if (found.size() > 1) {
    throw Failure(Fault::invalidArguments,
                  fmt::format("{} sessions begin with \"{}\". Give more of the id.", found.size(),
                              firstLine(*prefix, 80)));
  }
  const Path here = std::filesystem::current_path();
  // It may lack a summary, or else this throws.
  if (found.empty()) return {journal::sessionFolder(paths, *prefix).filename(), here};
  const Path& root = found.front().root;
  return {found.front().sessionId, !root.empty() && isWithin(here, root) ? root : here};
}

}  // namespace lockstep::cli
