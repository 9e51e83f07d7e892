#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/call/tool.hpp"
#include "server/edits/files.hpp"
#include "server/tools/patch_request.hpp"
#include "workspace/text/diff.hpp"

namespace lockstep::tools {

inline constexpr std::string_view declinedMergeCause = "The user chose not to merge.";

/// What a patch makes of one file.
struct PlannedFile {
  /// As it was when the plan was last checked.
  workspace::FileState state;
  /// The version that the model saw, if it exists and is still known.
  std::optional<workspace::Content> seen;
  /// `seen` is not the current version.
  bool stale = false;
  std::optional<workspace::Content> after;
  std::optional<size_t> movedFrom;
  /// Files that a move ties together share a number, and are accepted or declined as one.
  std::optional<size_t> move;
  /// The encoding in which the patch read and wrote it, if that is not UTF-8.
  std::string charset;

  bool changes() const { return state.digest() != workspace::digestIn(after); }
  /// Of two of its versions, decoded.
  workspace::FileDiff diff(const std::optional<workspace::Content>& from,
                           const std::optional<workspace::Content>& to) const;
};

/// A part of a patch that the user can accept or decline.
struct OfferedHunk {
  size_t file = 0;
  workspace::Hunk hunk;
};

/// The exact bytes that a patch will write. It matches and diffs, so use it off the loop.
class PatchPlan {
 public:
  /// `files` has the state of each that the request names, with `seen` and `stale` filled in.
  /// Throws if the patch does not apply to what the model saw. A stale file is merged if `merge`
  /// allows it and no line overlaps; otherwise it throws `stale`.
  PatchPlan(const PatchRequest& request, std::vector<PlannedFile> files, bool merge);

  const std::vector<PlannedFile>& files() const { return files_; }
  const std::string& diff() const { return diff_; }
  const std::vector<OfferedHunk>& hunks() const { return hunks_; }
  bool merged() const { return merged_; }
  /// Those that change something.
  std::vector<edits::FileChange> changes() const;

  /// Drops the other hunks, and returns them.
  std::vector<OfferedHunk> keepOnly(const std::vector<std::string>& ids);
  /// Carries the plan over to newer states, or throws `stale` as the constructor does. False if
  /// they hold the same bytes as before.
  bool rebase(std::vector<workspace::FileState> states, bool merge, std::string_view cause);
  /// Lists the files that have changed since the model saw them, or else all.
  [[noreturn]] void throwStale(std::string_view cause) const;

 private:
  void apply(const PatchRequest::Operation& operation,
             std::vector<std::optional<std::string>>& bytes);
  void tie(size_t source, size_t destination);
  bool mergeInto(PlannedFile& file, const std::optional<workspace::Content>& base);
  void describe();
  void describeMove(size_t move);

  std::vector<PlannedFile> files_;
  std::string diff_;
  std::vector<OfferedHunk> hunks_;
  bool fromModel_;
  bool merged_ = false;
};

}  // namespace lockstep::tools
