#pragma once

#include <optional>
#include <stop_token>
#include <vector>

#include "base/async/sync.hpp"
#include "server/index/path_index.hpp"
#include "server/secrets/redactor.hpp"

namespace lockstep::index {

/// Tells the loop where a view's sensitive and protected paths are now. Each question first brings
/// the `PathIndex` up to date, on the pool.
class Index {
 public:
  /// The paths, the roots, the redactor and the watchers must outlive it.
  Index(const config::Paths& paths, const workspace::Roots& roots,
        const workspace::SensitivePaths& sensitive, secrets::Redactor& redactor,
        tree::Watchers& watchers)
      : roots_(roots), redactor_(redactor), paths_(paths, sensitive, watchers) {}

  /// It holds from the next question.
  void setSensitive(workspace::SensitivePaths sensitive) { nextSensitive_ = std::move(sensitive); }

  /// What to hide from a command that starts now: the sensitive files and folders at any depth of
  /// the roots and of the repository around them, ignored folders included, less the files that git
  /// tracks and those of installed dependencies. The redactor learns their values.
  Task<std::vector<SensitivePath>> sensitivePaths(std::stop_token stop);
  /// The same for its side effects, before anything is read for the model. A workspace that cannot
  /// be walked does not stop the file tools, which still go by names.
  Task<> learnSecrets(std::stop_token stop);
  /// For sensitive files elsewhere that a command has been granted.
  Task<> learnSecretsOf(std::vector<Path> paths, std::stop_token stop);
  /// The `.git` entries below the roots' own, outside ignored folders.
  Task<std::vector<Path>> nestedGitPaths(std::stop_token stop);
  Task<PathIndex::GuardedPaths> guarded(std::stop_token stop);
  /// The protected paths that have been created or replaced.
  Task<std::vector<Path>> guardedSince(const PathIndex::GuardedPaths& before);

 private:
  template <typename Question>
  Task<std::invoke_result_t<Question&>> ask(Question question, std::stop_token stop);

  const workspace::Roots& roots_;
  secrets::Redactor& redactor_;
  PathIndex paths_;
  std::optional<workspace::SensitivePaths> nextSensitive_;
  async::Mutex asking_;
};

}  // namespace lockstep::index
