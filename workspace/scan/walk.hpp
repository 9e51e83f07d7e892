#pragma once

#include <functional>
#include <stop_token>
#include <string_view>

#include "workspace/paths/roots.hpp"
#include "workspace/scan/ignore.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::workspace {

/// Valid only during the visit.
struct WalkEntry {
  /// The open folder that holds it.
  const tree::Folder* folder = nullptr;
  const std::string* name = nullptr;
  /// From the root.
  std::string_view relative;
  tree::Kind kind = tree::Kind::file;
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
