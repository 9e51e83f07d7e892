#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/index/sensitive_path.hpp"
#include "workspace/git/object_id.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::index {

/// Decides which sensitive files git tracks, and so need not be hidden.
///
/// A command can write an index entry for a file that it cannot read. So a file that has been
/// hidden stays hidden, across restarts, until the index has its very bytes.
class TrackedSecrets {
 public:
  /// `memory` is the file that lists what has been hidden.
  /// Until that file exists, `inherited` is read instead.
  TrackedSecrets(Path memory, const Path& inherited);

  /// For a folder: whether git tracks anything in it.
  bool holds(const Path& workTree, const Path& path, const tree::Stamp& stamp);
  /// The inode of each path that was last hidden.
  const std::map<Path, uint64_t>& hidden() const { return hidden_; }
  void remember(const std::vector<SensitivePath>& hidden);

 private:
  struct Answers {
    std::optional<tree::Stamp> index;
    Path gitDir;
    /// By path. An index can be large, so only the answers are kept.
    std::map<std::string, std::optional<git::ObjectId>> staged;
  };

  std::optional<git::ObjectId> staged(const Path& workTree, const std::string& path, bool isFolder);
  bool wasHidden(const Path& path, uint64_t inode) const;

  Path memory_;
  std::map<Path, uint64_t> hidden_;
  std::map<Path, Answers> repositories_;
  /// The index that was last read, until `remember` ends the round of questions.
  struct Open;
  std::shared_ptr<Open> open_;
};

}  // namespace lockstep::index
