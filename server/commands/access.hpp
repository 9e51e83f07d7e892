#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/async/task.hpp"
#include "server/commands/services.hpp"
#include "server/events/permissions.hpp"
#include "workspace/paths/protected.hpp"

namespace lockstep::commands {

/// What a command's `permissions` come to.
struct Access {
  /// Those that give more than the settings do, with absolute real paths.
  events::Permissions extra;
  /// Those of `extra.write` that are there only because git needs them.
  std::vector<std::string> writesForGit;
  /// Set if they open a protected path.
  std::optional<std::string> caution;
};

/// Throws for a path that can never be granted, or that is missing.
Task<Access> resolveAccess(const Services& services, events::Permissions asked);

/// How a shell command's own text uses git. It says nothing of the programs that it runs.
enum class GitUse { none, reads, writes };
GitUse gitUseOf(std::string_view command);

/// Throws `denied` if a path no longer leads where it did when it was approved.
void requireUnmoved(const events::Permissions& permissions);

bool withinAny(const Path& path, const std::vector<Path>& folders);

/// Whether the git directory says itself that it serves this working tree. A command can write a
/// `.git` that points at any of the user's repositories, which must not be enough to open one.
bool belongsToWorkTree(const workspace::GitLayout& layout);

/// The git directories that the `git` permission opens.
std::vector<Path> gitDirectories(const workspace::ProtectedPaths& guarded);

}  // namespace lockstep::commands
