#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/review/net_change.hpp"

namespace lockstep::review {

/// The content that an undo does not bring back. A file that may be its last copy must stay.
class MissingContent {
 public:
  /// `steps` are all that the same turn changed.
  explicit MissingContent(const std::vector<NetChange>& steps);

  /// This step will not be taken.
  void add(const NetChange& step);
  /// Also holds the files that its lines were moved to. The step must have its content.
  void addLines(const NetChange& step);
  /// It will be after all.
  void remove(const NetChange& step);
  /// The missing file that the step would destroy a copy of: its old name, an equal file, or what
  /// it may be an archive of. Notices do not show what a command read, so with `suspicious`, any
  /// file that a command made may hold any that is deleted.
  std::optional<std::string> heldBy(const NetChange& step, bool suspicious) const;

  static std::string reasonToStay(const std::string& missing);
  /// Whether the step removes an archive that a command made.
  static bool removesArchive(const NetChange& step);

 private:
  std::optional<std::string> sourceOfLines(const NetChange& step) const;

  /// The paths that the turn's files were moved from.
  std::set<std::string> moved_;
  std::set<std::string> paths_;
  /// Paths, by the digest or id of their content.
  std::map<std::string, std::string> contents_;
  /// Files that are deleted and not known to be elsewhere, by their last name.
  std::multimap<std::string, std::string, std::less<>> deleted_;
  /// Files whose old content was replaced, and stays so.
  std::set<std::string> overwritten_;
  /// The paths whose old lines are missing, each with the size of those lines.
  std::vector<std::pair<std::string, size_t>> lineSources_;
  /// An index into that, by the hash of each line.
  std::map<size_t, size_t> lines_;
};

}  // namespace lockstep::review
