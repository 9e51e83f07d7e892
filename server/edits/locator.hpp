#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "server/config/paths.hpp"
#include "server/config/settings.hpp"
#include "workspace/paths/roots.hpp"
#include "workspace/paths/sensitive.hpp"

namespace lockstep::edits {

/// Turns the paths that models and users give into places in the roots, and refuses those that the
/// file tools must not touch. Work on the pool takes a copy.
class Locator {
 public:
  Locator(const config::Settings& settings, const config::Paths& paths)
      : ownFolders_(paths.ownFolders()), sensitive_(settings.sandbox.sensitive) {}

  const workspace::Roots& roots() const { return roots_; }
  void setRoots(const std::vector<Path>& roots);
  /// The root behind each name that one was given by, if a link lies on the way.
  const std::map<Path, Path>& rootAliases() const { return rootAliases_; }
  const workspace::SensitivePaths& sensitive() const { return sensitive_; }
  void setSensitive(const std::vector<std::string>& extra) {
    sensitive_ = workspace::SensitivePaths(extra);
  }

  /// Files whose names only suggest a secret. Undo shows none, and must be able to restore them.
  enum class Suspects { refused, allowed };

  /// Throws `outsideWorkspace` or `sensitivePath`.
  workspace::RootedPath resolve(std::string_view path,
                                workspace::LastLink last = workspace::LastLink::follow,
                                Suspects suspects = Suspects::refused) const;
  /// Lockstep's own state and settings, where they lie in a root. They count as sensitive.
  std::vector<Path> privateFolders() const;
  /// Whether the file tools must not show it.
  bool isSensitive(const Path& absolute, Suspects suspects = Suspects::refused) const;

 private:
  std::vector<Path> ownFolders_;
  workspace::Roots roots_;
  std::map<Path, Path> rootAliases_;
  workspace::SensitivePaths sensitive_;
};

}  // namespace lockstep::edits
