#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/config/paths.hpp"
#include "server/events/draft.hpp"
#include "server/journal/log.hpp"

/// The sessions in the state folder. Everything here blocks.
namespace lockstep::journal {

struct Summary {
  std::string sessionId;
  std::string title;
  /// The workspace's first root.
  Path root;
  std::string updatedAt;
  /// The session that it was forked from, if any.
  std::string forkOf;
  /// It serves one `session/rewrite`, and is no conversation to go on with.
  bool isRewrite = false;
  std::optional<events::DraftStatus> draft;
  /// The tool `delegate` started it, so it is never the session to go on with.
  bool isSubagent = false;
  /// Empty if that has been deleted.
  std::string parentId;

  /// Neither merged nor discarded.
  bool isOpenDraft() const { return draft && draft->state == events::DraftState::open; }
};

std::string newSessionId();

/// Throws `notFound` unless the id is that of a stored session.
Path sessionFolder(const config::Paths& paths, const std::string& sessionId);

/// Keeps the title and root beside the log, so that listing need not read logs.
/// A fork's number is shown after its title, unless the user has `chosen` that.
void writeSummary(const Path& folder, const std::string& title, const Path& root,
                  bool chosen = false);
/// Lists the session under another workspace from now on.
void moveSummary(const Path& folder, const Path& root);
/// Gives a fork its source's title, and the first number that no fork of that title has.
void writeForkSummary(const config::Paths& paths, const Path& folder, const Path& source,
                      const Path& root);
void markAsRewrite(const Path& folder);
/// The folder need not hold a log yet.
void markAsSubagent(const Path& folder, const std::string& parentId);
/// Nothing if the folder holds no log.
std::optional<Summary> readSummary(const Path& folder);

/// This workspace's sessions, or with an empty root everyone's, the latest first. Sub-agents come
/// right after their parent. Nothing is read from a folder that is not `wanted`.
std::vector<Summary> listSessions(const config::Paths& paths, const Path& root,
                                  bool (*wanted)(const Path& folder) = nullptr);

/// Starts a session's folder with the events up to `lastSeq`, byte for byte, and their blobs.
void copyEvents(const Log& source, int64_t lastSeq, const Path& folder);

/// Takes away any access that others have been given to the session's files.
void makeOwnerOnly(const config::Paths& paths, const Path& folder);

}  // namespace lockstep::journal
