#pragma once

#include <functional>
#include <stop_token>
#include <string_view>

#include "workspace/paths/roots.hpp"
#include "workspace/scan/ignore.hpp"

namespace lockstep::workspace {

enum class EntryKind { file, folder, link, other };

/// Valid only during the visit.
struct WalkEntry {
  /// The open folder that holds it, for `openat` and `fstatat`.
  int folder = -1;
  const char* name = nullptr;
  /// From the root.
  std::string_view relative;
  EntryKind kind = EntryKind::file;
  /// Which thread is visiting: below `walkThreads()`.
  size_t thread = 0;
};

size_t walkThreads();

/// The rules that a walk from this folder starts with.
IgnoreRules rulesIn(const RootedPath& folder);

/// Visits all below `start` that is not ignored, on several threads at once and roughly in the
/// order of paths. It never follows a link, and enters a folder only if the visitor returns true.
/// Throws `Cancelled` if stopped, or what the visitor threw.
void walk(const RootedPath& start, const std::function<bool(const WalkEntry&)>& visit,
          const std::stop_token& stop = {});

}  // namespace lockstep::workspace
