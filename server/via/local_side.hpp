#pragma once

#include "server/api/set_up.hpp"
#include "server/edits/locator.hpp"
#include "server/far/home.hpp"

namespace lockstep::via {

/// What stays on the user's machine: the settings as their files have them now, the keys, and the
/// dialogue that sets those up. The project's own settings are read by the far server.
class LocalSide {
 public:
  LocalSide(const Json& editorOptions, const std::vector<Path>& roots);

  const config::Settings& settings() const { return settings_; }
  edits::Locator locator() const { return {settings_, paths_}; }
  far::Home& home() { return home_; }

  /// Returns what the files say if they have changed, for its errors and warnings. Broken
  /// files leave the last good settings in force, but never an outdated team policy.
  std::optional<config::Settings> refresh();
  /// Throws `denied` unless the team policy allows a workspace behind this command.
  void requireAllowed(std::string_view command) const;
  /// The far side may be able to write in a workspace folder, through a shared disk, so no program
  /// is run from there.
  void distrust(const Path& root);
  /// `setup/next`, whose answers may be keys.
  Task<Json> setUpModel(const JsonReader& params, std::stop_token stop);

 private:
  config::Paths paths_;
  config::Settings settings_;
  far::Home home_;
  api::SetUpDialogue setUp_;
};

}  // namespace lockstep::via
