#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/config/paths.hpp"
#include "server/journal/log.hpp"

/// The sessions in the state folder. Everything here blocks.
namespace lockstep::journal {

struct Summary {
  std::string sessionId;
  std::string title;
  /// The workspace's first root.
  Path root;
  std::string updatedAt;
};

std::string newSessionId();

/// Throws `notFound` unless the id is that of a stored session.
Path sessionFolder(const config::Paths& paths, const std::string& sessionId);

/// Keeps the title and root beside the log, so that listing need not read logs.
void writeSummary(const Path& folder, const std::string& title, const Path& root);
/// Nothing if the folder holds no log.
std::optional<Summary> readSummary(const Path& folder);

/// This workspace's sessions, or with an empty root everyone's, the latest first.
std::vector<Summary> listSessions(const config::Paths& paths, const Path& root);

/// Starts a session's folder with the events up to `lastSeq`, byte for byte, and their blobs.
void copyEvents(const Log& source, int64_t lastSeq, const Path& folder);

/// Takes away any access that others have been given to the session's files.
void makeOwnerOnly(const config::Paths& paths, const Path& folder);

}  // namespace lockstep::journal
