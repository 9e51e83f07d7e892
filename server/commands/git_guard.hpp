#pragma once

#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "server/call/session_context.hpp"
#include "workspace/disk/content.hpp"
#include "workspace/paths/protected.hpp"

namespace lockstep::commands {

/// A git configuration's text without the sections that only say what a branch tracks.
std::string withoutBranchTracking(std::string_view config);

/// Watches over a command that can write the git directory. What would make the host's git run
/// code (hooks, configuration, `commondir`) is put back as it was until the user approves it.
class GitGuard {
 public:
  /// Remembers how things are. It blocks. `folders` are the git directories that are opened.
  GitGuard(std::vector<Path> folders, const workspace::ProtectedPaths& guarded);

  /// Call once the command has ended. Returns what to tell the model, if anything changed.
  Task<std::optional<std::string>> settle(call::SessionContext& session, std::string callId,
                                          std::stop_token stop);

 private:
  struct Entry {
    /// None for what is too large to keep, or is neither a file nor a link.
    std::optional<workspace::Content> content;
    /// Equal if git would do the same with both.
    std::string meaning;
  };
  /// By git directory, then by the path below it.
  using Key = std::pair<Path, Path>;
  using Snapshot = std::map<Key, Entry>;

  Snapshot look() const;
  void lookAtGitDirectory(const Path& base, const Path& relative, int depth, Snapshot& into) const;
  static void record(const Path& base, const Path& relative, int depth, Snapshot& into);
  std::vector<Key> changesIn(const Snapshot& after) const;
  static void restore(const Snapshot& snapshot, const std::vector<Key>& keys);
  std::string describe(const Snapshot& after, const std::vector<Key>& keys, const Path& keep) const;

  std::vector<Path> folders_;
  /// Hook folders and included configuration with unusual names.
  std::vector<Path> others_;
  Snapshot before_;
};

}  // namespace lockstep::commands
