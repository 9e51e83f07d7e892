#pragma once

#include <string>
#include <vector>

#include "server/config/paths.hpp"
#include "server/config/settings.hpp"

namespace lockstep::cli {

/// What every subcommand starts from: the current folder is the workspace.
struct Context {
  config::Paths paths;
  /// The current folder's real path.
  Path root;
  config::Settings settings;

  /// Prints the settings' warnings to stderr unless `quiet`.
  static Context load(bool quiet = false);
  /// For a workspace at or above the current folder.
  static Context loadFor(const Path& root, bool quiet = false);
};

}  // namespace lockstep::cli
