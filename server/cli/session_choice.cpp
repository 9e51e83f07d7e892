#include "server/cli/session_choice.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "server/config/trust.hpp"
#include "server/front/drafts.hpp"
#include "workspace/paths/git_layout.hpp"

namespace lockstep::cli {
namespace {

/// Whether the folder is `outer`, or part of a project there. One run in the home folder must not
/// make that the project of every folder below, and a repository is a project of its own.
bool isPartOf(const config::Paths& paths, const Path& folder, const Path& outer) {
  if (folder == outer) return true;
  if (outer.empty() || !isWithin(folder, outer) || isWithin(paths.home, outer)) return false;
  std::error_code gone;
  if (!std::filesystem::is_directory(folder, gone)) return false;
  const std::optional<workspace::GitLayout> git = workspace::findGitLayout(folder);
  return !git || isWithin(outer, git->workTree);
}

bool canBeLatest(const journal::Summary& session, Purpose purpose, const Path& here) {
  if (session.isRewrite || session.isSubagent) return false;
  if (purpose == Purpose::review)
    return !session.draft || session.draft->state != events::DraftState::discarded;
  return isWithin(here, session.root) &&
         (purpose == Purpose::goingOn ? !session.draft : session.isOpenDraft());
}

Failure noOpenDraft(const std::vector<journal::Summary>& sessions) {
  // It is not taken unasked, as its parent may still be about to merge or discard it.
  for (const journal::Summary& session : sessions) {
    if (!session.isOpenDraft() || !session.isSubagent) continue;
    return {Fault::notFound,
            fmt::format("A sub-agent's draft must be named by its id. The latest open one is {} "
                        "\"{}\", and `lockstep drafts` lists them all.",
                        front::shortId(session.sessionId), firstLine(session.title, 60))};
  }
  return {Fault::notFound,
          "This project has no open draft. `lockstep drafts` lists the merged ones, and `lockstep "
          "run --draft PROMPT` starts one."};
}

}  // namespace

std::vector<journal::Summary> sessionsAround(const config::Paths& paths) {
  const Path here = std::filesystem::current_path();
  const Path logged = toValidUtf8(here.native());
  std::vector<journal::Summary> sessions = journal::listSessions(paths, {});
  for (journal::Summary& session : sessions) {
    if (session.root == logged) session.root = here;
  }
  std::erase_if(sessions, [&](const journal::Summary& session) {
    return session.root.empty() ||
           (!isPartOf(paths, here, session.root) && !isPartOf(paths, session.root, here));
  });
  return sessions;
}

Path currentProject(const config::Paths& paths) {
  const Path here = std::filesystem::current_path();
  const std::optional<workspace::GitLayout> git = workspace::findGitLayout(here);
  // The usual case, which needs no look at the sessions.
  if (git && git->workTree == here) return git->workTree;
  const bool inRepository = git.has_value();
  const std::vector<journal::Summary> sessions = sessionsAround(paths);
  std::optional<Path> used;
  Path top = here;
  for (Path folder = here; isPartOf(paths, here, folder); folder = folder.parent_path()) {
    std::error_code none;
    if (std::filesystem::exists(config::projectSettingsFile(folder), none)) return folder;
    if (std::ranges::count(sessions, folder, &journal::Summary::root) > 0) used = folder;
    if (inRepository) top = folder;
    if ((used && !inRepository) || !folder.has_relative_path()) break;
  }
  return used.value_or(top);
}

std::string completeSessionId(const config::Paths& paths, const std::string& prefix) {
  try {
    return journal::sessionFolder(paths, prefix).filename();
  } catch (const Failure& failure) {
    if (failure.fault() != Fault::notFound) throw;
  }
  std::vector<journal::Summary> found = journal::listSessions(paths, {});
  std::erase_if(found, [&](const journal::Summary& session) {
    return prefix.empty() || !session.sessionId.starts_with(prefix);
  });
  if (found.empty()) {
    throw Failure(Fault::notFound,
                  fmt::format("There is no session \"{}\". `lockstep sessions` lists this "
                              "project's.",
                              firstLine(prefix, 80)));
  }
  if (found.size() > 1) {
    throw Failure(Fault::invalidArguments,
                  fmt::format("{} sessions begin with \"{}\". Give more of the id.", found.size(),
                              firstLine(prefix, 80)));
  }
  return found.front().sessionId;
}

ChosenSession chooseSession(const config::Paths& paths, const std::optional<std::string>& prefix,
                            Purpose purpose) {
  const Path here = std::filesystem::current_path();
  if (!prefix) {
    const std::vector<journal::Summary> sessions = sessionsAround(paths);
    for (const journal::Summary& session : sessions) {
      if (canBeLatest(session, purpose, here))
        return {session.sessionId, session.root, session.draft};
    }
    if (purpose == Purpose::goingOnInDraft) throw noOpenDraft(sessions);
    if (purpose == Purpose::goingOn &&
        std::ranges::any_of(sessions, &journal::Summary::isOpenDraft)) {
      throw Failure(Fault::notFound,
                    "This project has only drafts. Add --draft to go on with the latest one.");
    }
    throw Failure(Fault::notFound,
                  "This project has no sessions yet. Start one with `lockstep run PROMPT`.");
  }
  const std::string sessionId = completeSessionId(paths, *prefix);
  const journal::Summary summary =
      journal::readSummary(paths.sessions() / sessionId).value_or(journal::Summary());
  const Path& root = summary.root;
  const bool related = !root.empty() && (isWithin(here, root) || isPartOf(paths, root, here));
  return {sessionId, related ? root : here, summary.draft};
}

journal::Summary chooseDraft(const config::Paths& paths, const std::optional<std::string>& prefix) {
  if (!prefix) {
    const std::vector<journal::Summary> sessions = sessionsAround(paths);
    for (const journal::Summary& session : sessions) {
      if (session.isOpenDraft() && !session.isSubagent) return session;
    }
    throw noOpenDraft(sessions);
  }
  const std::string sessionId = completeSessionId(paths, *prefix);
  std::optional<journal::Summary> summary = journal::readSummary(paths.sessions() / sessionId);
  if (!summary || !summary->draft) {
    throw Failure(Fault::invalidArguments,
                  fmt::format("Session {} is not a draft. `lockstep drafts` lists this project's.",
                              sessionId));
  }
  if (summary->root.empty()) summary->root = std::filesystem::current_path();
  return std::move(*summary);
}

}  // namespace lockstep::cli
