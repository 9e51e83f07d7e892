#include "server/review/selection.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "base/failure.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::review {
namespace {

/// Nothing unless the track has something to undo, and every hunk that was named.
std::optional<Selection> selectFrom(const History::Track& track, const UndoParams& params,
                                    checkpoints::Store& store) {
  std::optional<std::set<std::string>> hunks;
  if (params.hunks) hunks.emplace(params.hunks->begin(), params.hunks->end());
  std::set<std::string> missing = hunks.value_or(std::set<std::string>());

  Selection selection{track.turnId, track.uncertain};
  for (const auto& [path, changes] : track.changes) {
    // A folder stands for its files, but not for those of unknown author.
    if (params.path && path != *params.path &&
        (track.uncertain || !tree::isAtOrBelow(path, *params.path))) {
      continue;
    }
    const std::optional<NetChange> net = NetChange::of(changes, store);
    std::optional<NetChange> step = net ? net->reverse(hunks) : std::nullopt;
    if (!net || !step) continue;
    if (hunks) {
      for (const HunkView& hunk : net->view().hunks) missing.erase(hunk.id);
    }
    selection.steps.push_back(std::move(*step));
  }
  if (selection.steps.empty() || !missing.empty()) return std::nullopt;
  return selection;
}

bool isBeyondUndo(const Selection& selection) {
  return std::all_of(selection.steps.begin(), selection.steps.end(),
                     [](const NetChange& step) { return step.notKept.has_value(); });
}

}  // namespace

Selection selectUndo(const History& history, const UndoParams& params, checkpoints::Store& store) {
  if (params.turnId) history.requireTurn(*params.turnId);
  for (auto track = history.tracks.rbegin(); track != history.tracks.rend(); ++track) {
    if (params.turnId && track->turnId != *params.turnId) continue;
    if (track->isUndo && params.turnId) {
      throw Failure(Fault::invalidArguments,
                    "That turn is an undo or a redo. Use session/redo, or undo the turn that made "
                    "the change.");
    }
    if (track->isUndo || (track->uncertain && !params.path)) continue;
    std::optional<Selection> selection = selectFrom(*track, params, store);
    if (!selection) continue;
    // The user has been told once, and earlier turns must stay within reach.
    if (!params.turnId && !params.path && track->undoneBefore && isBeyondUndo(*selection)) continue;
    return std::move(*selection);
  }
  if (!params.hunks) return {params.turnId.value_or("")};

  // The session's diff has hunks that no single turn has.
  if (!params.turnId) {
    std::optional<Selection> selection = selectFrom(history.whole, params, store);
    if (!selection && params.path) selection = selectFrom(history.wholeUncertain, params, store);
    if (selection) return std::move(*selection);
  }
  throw Failure(Fault::notFound,
                "Not all of those hunks are among the changes that are left to undo. Ask for "
                "session/diff again.");
}

Selection selectRedo(const History& history, checkpoints::Store& store) {
  if (history.undone.empty()) return {};
  const History::Undone& last = history.undone.back();
  Selection selection{last.turnId, last.uncertain};
  for (const LoggedChange& step : last.steps) {
    if (std::optional<NetChange> net = NetChange::of({step.reversed()}, store)) {
      selection.steps.push_back(std::move(*net));
    }
  }
  return selection;
}

}  // namespace lockstep::review
