#pragma once

#include <vector>

#include "base/files.hpp"

namespace lockstep::config {

/// Where Lockstep keeps things. Nothing is made until it is needed.
struct Paths {
  Path home;
  /// Logs, checkpoints, grants and keys. Commands can never read it.
  Path state;
  /// The folder of the user's `config.json`.
  Path config;
  Path teamPolicy = "/etc/lockstep/policy.json";
  /// In a draft's process, the draft's folder.
  Path draft;
  /// On a target, where `state` is a throwaway one, that machine's own.
  Path machineState;

  static Paths fromEnvironment();

  /// What no tool or command may reach.
  std::vector<Path> ownFolders() const {
    return machineState.empty() ? std::vector{state, config}
                                : std::vector{state, config, machineState};
  }
  /// For what can be made again.
  Path cache() const;
  /// The store of old file contents.
  Path checkpoints() const { return state / "checkpoints"; }
  Path sessions() const { return state / "sessions"; }
  /// State that belongs to the workspace whose first root has this real path.
  Path workspaceState(const Path& root) const;
  /// The part of that which describes files, of which a draft has its own.
  Path filesState(const Path& root) const { return draft.empty() ? workspaceState(root) : draft; }
};

}  // namespace lockstep::config
