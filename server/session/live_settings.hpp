#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/config/paths.hpp"
#include "server/config/settings.hpp"

namespace lockstep::session {

/// The settings in force, kept up with their files. The services hold a reference to `current`, so
/// new values are put in its place.
class LiveSettings {
 public:
  /// Which services must take up new values.
  struct Changes {
    bool providers = false;
    /// The sandbox, the checkpoints, the team policy: what a running turn is built on.
    bool foundations = false;
    /// What MCP servers and extensions are allowed, so that all of them must start again.
    bool confinement = false;
  };

  LiveSettings(const config::Paths& paths, config::Settings settings);

  const config::Settings& current() const { return current_; }

  /// Costs a few small reads if nothing has changed. Unless `idle`, which says that no turn is
  /// running, the foundations stay as they are until a later call.
  Changes refresh(bool idle);

  /// Goes up with each change, good or broken.
  uint64_t revision() const { return revision_; }
  /// The top-level keys that the last good change altered.
  const std::vector<std::string>& changedKeys() const { return changedKeys_; }
  /// What the user should know of the files as they are now, and was not told at the start.
  std::vector<std::string> warnings() const;

 private:
  config::Settings load() const;
  config::Settings lastGoodUnderNewPolicy() const;
  /// Those of `--allow`.
  void addAllowances(config::Settings& settings) const;
  void readChangedFiles(Changes& changes);

  const config::Paths& paths_;
  config::Settings current_;
  /// The last that were read, if their foundations are not in force yet.
  std::optional<config::Settings> waiting_;
  /// The values and the team policy that the foundations were last built from.
  Json built_;
  std::string builtPolicy_;
  std::vector<std::string> firstWarnings_;
  std::vector<std::string> brokenBy_;
  std::vector<std::string> changedKeys_;
  uint64_t revision_ = 0;
};

}  // namespace lockstep::session
