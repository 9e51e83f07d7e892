#pragma once

#include <optional>
#include <vector>

#include "base/files.hpp"
#include "server/events/draft.hpp"

/// Drafts: private views of a workspace. Everything here blocks, unless it is a `Task`.
namespace lockstep::drafts {

/// Where a session keeps its draft. A session with this folder never works on the real files.
Path folderOf(const Path& sessionFolder);
bool isDraft(const Path& sessionFolder);

/// What is known of a draft without its view. It stays when the draft is discarded.
struct Record {
  /// The real paths of the workspace's roots.
  std::vector<Path> roots;
  events::DraftStatus status;

  bool discarded() const { return status.state == events::DraftState::discarded; }

  /// Throws if it is missing, damaged or from a later release.
  static Record read(const Path& draftFolder);
  void write(const Path& draftFolder) const;
};

/// A discarded draft stays discarded.
void setState(const Path& draftFolder, events::DraftState state);

/// Held by the process that has the draft's view, since two overlays cannot share their files.
/// No descriptor if another has it.
Fd tryLock(const Path& draftFolder);

}  // namespace lockstep::drafts
