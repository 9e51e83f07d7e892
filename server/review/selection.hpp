#pragma once

#include <string>
#include <vector>

#include "server/review/history.hpp"

/// What an undo or a redo is to do, before any look at the files. Everything here blocks.
namespace lockstep::review {

struct Selection {
  /// The turn whose changes these are. Empty if they span turns, or there are none.
  std::string turnId;
  bool uncertain = false;
  /// Each leads from what the agent left to what is wanted.
  std::vector<NetChange> steps;
  /// It is all that is left of a turn, not some files or hunks.
  bool wholeTurn = false;
  /// As in `UndoParams`.
  bool merge = false;
  /// When the turn's changes began, or the undo was made, as events give it.
  std::string since;
  /// Folders to make, with their permission bits, and folders to remove if they are empty.
  std::map<std::string, uint32_t> returningFolders;
  std::set<std::string> leavingFolders;
  /// The files that the steps leave with some of the turn's change, but not all.
  std::set<std::string> partly;
};

/// `params.path` must be spelled as the log spells it. Throws `notFound` for a turn or a hunk that
/// does not exist.
Selection selectUndo(const History& history, const UndoParams& params, checkpoints::Store& store);
/// The last undo, or with `params.path`, that part of the last undo that changed it. With a turn
/// or hunks, it chooses among all that is undone of a turn, and throws as `selectUndo` does.
Selection selectRedo(const History& history, const RedoParams& params, checkpoints::Store& store);

}  // namespace lockstep::review
