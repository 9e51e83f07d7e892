#pragma once

#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "server/edits/files.hpp"
#include "server/review/selection.hpp"

namespace lockstep::review {

using events::Direction;

/// Carries a selection over to the files as they are now, through the one write path.
class Undo {
 public:
  Undo(edits::Files& files, checkpoints::Store& store, call::SessionContext& session,
       Direction direction, Selection selection);

  Task<UndoResult> preview(std::stop_token stop);
  /// Removes those of `createdFolders` that it leaves empty.
  Task<UndoResult> apply(const std::set<std::string>& createdFolders, std::stop_token stop);

 private:
  using Steps = std::vector<const NetChange*>;

  struct Plan {
    std::vector<edits::FileChange> writes;
    /// The same as `writes`, from what each file holds now.
    std::vector<NetChange> effects;
    /// Those that are written, and those that need not be.
    Steps done;
    std::vector<UndoResult::Conflict> conflicts;
  };

  Task<Plan> plan(const Steps& steps, std::stop_token stop);
  Task<> perform(const Steps& steps, std::stop_token stop);
  void adopt(Plan plan);
  void removeEmptied(const std::set<std::string>& createdFolders) const;
  Task<UndoResult> result();
  Task<> record(const UndoResult& result);

  edits::Files& files_;
  checkpoints::Store& store_;
  call::SessionContext& session_;
  Direction direction_;
  Selection selection_;
  Steps first_;
  /// Files that come back where the first steps clear a folder or a file away.
  Steps second_;
  Plan total_;
};

}  // namespace lockstep::review
