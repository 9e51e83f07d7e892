#include "server/review/selection.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <span>
#include <utility>

#include "base/failure.hpp"
#include "server/review/databases.hpp"
#include "server/review/missing_content.hpp"
#include "workspace/text/merge.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::review {
namespace {

void addStep(Selection& selection, NetChange step, checkpoints::Store& store) {
  if (selection.steps.size() >= mostLoaded) {
    step.keep(store);
    step.unload();
  }
  selection.steps.push_back(std::move(step));
}

std::optional<NetChange> stepFor(const History::Track& track, const std::string& path,
                                 const std::optional<NetChange>& net,
                                 const std::optional<std::set<std::string>>& hunks) {
  std::optional<NetChange> step = net ? net->reverse(hunks) : std::nullopt;
  if (!step) return std::nullopt;
  step->byCommand = track.changedByCommands.contains(path);
  if (step->logged().before.exists) step->from = firstNameOf(track.changes, path);
  return step;
}

using StepsByPath = std::map<std::string, NetChange>;

/// Whether a step creates, deletes or moves its file, and so may need another to go with it.
bool mayHaveRelated(const Selection& selection) {
  return std::ranges::any_of(selection.steps, [](const NetChange& step) {
    const LoggedChange sides = step.logged();
    return sides.before.exists != sides.after.exists || sides.from;
  });
}

StepsByPath stepsLeftOut(const Selection& selection, const History::Track& track,
                         checkpoints::Store& store) {
  std::set<std::string_view> chosen;
  for (const NetChange& step : selection.steps) chosen.insert(step.path);
  StepsByPath others;
  for (const auto& [path, changes] : track.changes) {
    if (chosen.contains(path)) continue;
    if (auto step = stepFor(track, path, NetChange::of(changes, store), std::nullopt)) {
      others.emplace(path, std::move(*step));
    }
  }
  return others;
}

/// Adds, from `others`, the other end of each selected move, and what a file to be removed may be
/// the only copy of.
void addRelated(Selection& selection, StepsByPath others) {
  std::set<std::string> returning;
  for (const NetChange& step : selection.steps) {
    if (!step.logged().before.exists) returning.insert(step.path);
  }
  for (auto next = others.begin(); next != others.end();) {
    const auto other = next++;
    if (returning.contains(other->second.from)) {
      selection.steps.push_back(std::move(others.extract(other).mapped()));
    }
  }
  MissingContent missing(selection.steps);
  for (const auto& [path, step] : others) {
    if (!step.logged().before.exists) missing.add(step);
  }
  for (size_t i = 0; i < selection.steps.size(); ++i) {
    while (true) {
      const NetChange& step = selection.steps[i];
      auto other = others.extract(missing.heldBy(step, false).value_or(step.from));
      if (!other) break;
      missing.remove(other.mapped());
      selection.steps.push_back(std::move(other.mapped()));
    }
  }
}

std::set<std::string_view> foldersHolding(const Selection& selection) {
  std::set<std::string_view> holding;
  for (const NetChange& step : selection.steps) {
    for (auto above = tree::parentPath(step.path); !above.empty();
         above = tree::parentPath(above)) {
      holding.insert(above);
    }
  }
  return holding;
}

void addFolders(Selection& selection, const History::Track& track, const UndoParams& params) {
  const std::set<std::string_view> holding = foldersHolding(selection);
  const auto isMeant = [&](const std::string& folder) {
    return holding.contains(folder) ||
           (!params.hunks && tree::isAtOrBelow(folder, params.path.value_or("")));
  };
  for (const auto& [folder, mode] : track.removedFolders) {
    if (isMeant(folder)) selection.returningFolders[folder] = mode;
  }
  for (const std::string& folder : track.createdFolders) {
    if (isMeant(folder)) selection.leavingFolders.insert(folder);
  }
}

/// Nothing unless the track has something to undo, and every hunk that was named.
std::optional<Selection> selectFrom(const History::Track& track, const UndoParams& params,
                                    checkpoints::Store& store) {
  std::optional<std::set<std::string>> hunks;
  if (params.hunks) hunks.emplace(params.hunks->begin(), params.hunks->end());
  std::set<std::string> missing = hunks.value_or(std::set<std::string>());

  Selection selection{.turnId = track.turnId,
                      .uncertain = track.uncertain,
                      .wholeTurn = !params.path && !hunks,
                      .since = track.since};
  if (selection.wholeTurn) selection.steps.reserve(track.changes.size());
  for (const auto& [path, changes] : track.changes) {
    // A folder stands for its files, but not for those of unknown author.
    if (params.path && !sharesDatabase(path, *params.path) &&
        (track.uncertain || !tree::isAtOrBelow(path, *params.path))) {
      continue;
    }
    std::optional<NetChange> net = NetChange::of(changes, store);
    std::optional<NetChange> step = stepFor(track, path, net, hunks);
    const bool isMoved = net && !step;
    if (isMoved) {
      net = editOfMoved(track.changes, *net, store);
      step = stepFor(track, path, net, hunks);
    }
    if (!net || !step) continue;
    if (hunks) {
      for (const HunkView& hunk : net->view().hunks) missing.erase(hunk.id);
      if (step->before && step->after) step->from.clear();
      if (isMoved || !areAlike(step->logged().after, net->logged().before)) {
        selection.partly.insert(path);
      }
    }
    addStep(selection, std::move(*step), store);
  }
  if (selection.steps.empty() || !missing.empty()) return std::nullopt;
  if (!selection.wholeTurn && mayHaveRelated(selection)) {
    addRelated(selection, stepsLeftOut(selection, track, store));
  }
  addFolders(selection, track, params);
  return selection;
}

/// Adds what a later turn has deleted, or has overwritten beyond undo.
void addLosses(MissingContent& missing, const History::Track& track) {
  std::set<std::string> moved;
  for (const auto& [path, changes] : track.changes) {
    for (const LoggedChange& change : changes) {
      if (change.from) moved.insert(*change.from);
    }
  }
  for (const auto& [path, changes] : track.changes) {
    const LoggedChange& last = changes.back();
    const LoggedChange back{path, last.after, (last.notKept ? last : changes.front()).before};
    if (!last.notKept && (last.after.exists || moved.contains(path))) continue;
    missing.add({.path = path,
                 .notKept = last.notKept,
                 .unseen = std::make_shared<const LoggedChange>(back)});
  }
}

/// Marks the steps that cannot be taken, since their file may be all that is left of one that their
/// own turn did not keep, or that a later turn has deleted.
void keepLastCopies(Selection& selection, std::span<const History::Track> later) {
  MissingContent own(selection.steps);
  MissingContent sinceThen(selection.steps);
  for (const NetChange& step : selection.steps) {
    if (step.notKept) own.add(step);
  }
  for (const History::Track& track : later) {
    if (!track.isUndo) addLosses(sinceThen, track);
  }
  for (NetChange& step : selection.steps) {
    std::optional<std::string> lost = own.heldBy(step, selection.wholeTurn);
    if (!lost && step.from.empty() && !step.logged().after.exists) {
      lost = sinceThen.heldBy(step, false);
    }
    if (lost && !step.notKept) step.notKept = MissingContent::reasonToStay(*lost);
  }
}

/// An archive is known to be spare only if its turn deleted the originals, which undo brings back.
/// Otherwise anyone may have deleted them since, unseen.
void keepArchives(std::span<NetChange> steps, const History& history, const std::string& turnId,
                  const UndoParams& params) {
  const auto deletes = [](const auto& file) {
    return std::ranges::any_of(file.second, [&](const LoggedChange& change) {
      return change.before.exists && !change.after.exists && file.second.front().before.exists;
    });
  };
  for (const bool uncertain : {false, true}) {
    const History::Track* track = history.find(turnId, uncertain);
    if (track != nullptr && std::ranges::any_of(track->changes, deletes)) return;
  }
  for (NetChange& step : steps) {
    if (step.notKept || params.hunks || params.path == step.path) continue;
    if (MissingContent::removesArchive(step)) {
      step.notKept =
          "an archive may be the only copy of its files, so it is undone only by its path";
    }
  }
}

constexpr std::string_view uncertainReason =
    "the change may not be the agent's, so it is undone only by its path";

/// For a turn that has only uncertain changes left. Passing over it would undo the turn before.
std::optional<Selection> refusalFor(const History& history, const History::Track& track,
                                    const UndoParams& params, checkpoints::Store& store) {
  if (params.hunks || (track.undoneBefore && !params.turnId)) return std::nullopt;
  const History::Track* certain = history.find(track.turnId, false);
  if (certain != nullptr && !certain->isUndo && selectFrom(*certain, params, store) &&
      (!certain->undoneBefore || params.turnId)) {
    return std::nullopt;
  }
  std::optional<Selection> selection = selectFrom(track, params, store);
  if (!selection) return std::nullopt;
  for (NetChange& step : selection->steps) {
    step.notKept = uncertainReason;
  }
  return selection;
}

bool isBeyondUndo(const Selection& selection) {
  return std::all_of(selection.steps.begin(), selection.steps.end(),
                     [](const NetChange& step) { return step.notKept.has_value(); });
}

/// The change with only those of its hunks that are `wanted`, which it takes from there.
std::optional<NetChange> takeHunks(NetChange change, std::set<std::string>& wanted) {
  const std::vector<HunkView> hunks = change.view().hunks;
  std::optional<std::set<std::string>> others(std::in_place);
  for (const HunkView& hunk : hunks) {
    if (wanted.erase(hunk.id) == 0) others->insert(hunk.id);
  }
  if (others->size() == hunks.size()) return std::nullopt;
  if (std::optional<NetChange> without = change.reverse(others)) change.after = without->after;
  return change;
}

/// Nothing unless the undo took back some of the path, and every hunk that was named.
std::optional<Selection> selectRedoOf(const History::Undone& undo, const RedoParams& params,
                                      checkpoints::Store& store) {
  const std::string wanted = params.path.value_or("");
  const auto isMeant = [&](const std::string& path) {
    return !params.path || tree::isAtOrBelow(path, wanted) || sharesDatabase(path, wanted);
  };
  if (std::ranges::none_of(undo.steps, isMeant, &LoggedChange::path)) return std::nullopt;
  std::set<std::string> missing;
  if (params.hunks) missing.insert(params.hunks->begin(), params.hunks->end());
  std::map<std::string, std::string> movedTo;
  for (const LoggedChange& step : undo.steps) {
    if (step.from) movedTo.emplace(step.from.value_or(""), step.path);
  }
  Selection selection{.turnId = undo.turnId, .uncertain = undo.uncertain, .since = undo.time};
  StepsByPath others;
  for (const auto& [path, ofFile] : undo.reversed()) {
    std::optional<NetChange> net = NetChange::of(ofFile, store);
    if (!net) continue;
    net->from = movedTo[path];
    net->byCommand = true;
    std::optional<NetChange> step = isMeant(path) ? net : std::nullopt;
    if (step && params.hunks) step = takeHunks(std::move(*step), missing);
    if (step) {
      addStep(selection, std::move(*step), store);
    } else {
      others.emplace(path, std::move(*net));
    }
  }
  if (!missing.empty()) return std::nullopt;
  if (!others.empty()) addRelated(selection, std::move(others));
  return selection;
}

void findPartlyRedone(Selection& selection, const std::vector<History::Undone>& turns) {
  for (const History::Undone& turn : turns) {
    if (turn.turnId != selection.turnId || turn.uncertain != selection.uncertain) continue;
    const ChangesByPath all = turn.reversed();
    for (const NetChange& step : selection.steps) {
      const auto found = all.find(step.path);
      if (found != all.end() && !areAlike(found->second.back().after, step.logged().after)) {
        selection.partly.insert(step.path);
      }
    }
  }
}

/// The same change made in two places has ids that count its repeats, so an id can mean one place
/// in a turn's diff and another in the session's.
bool meansOtherLines(const Selection& ofTurn, const Selection& ofSession,
                     checkpoints::Store& store) {
  std::map<std::string_view, const NetChange*> meant;
  for (const NetChange& step : ofSession.steps) meant[step.path] = &step;
  return std::ranges::any_of(ofTurn.steps, [&](const NetChange& unloaded) {
    const auto found = meant.find(unloaded.path);
    if (found == meant.end()) return true;
    const NetChange step = unloaded.loaded(store);
    const NetChange wanted = found->second->loaded(store);
    if (!step.before || !step.after || !wanted.before || !wanted.after) return false;
    return workspace::mergeThreeWay(step.before->bytes(), step.after->bytes(),
                                    wanted.before->bytes()) != wanted.after->bytes();
  });
}

void appendTrack(History::Track& sum, const History::Track& track) {
  if (sum.since.empty()) sum.since = track.since;
  for (const auto& [path, changes] : track.changes) {
    std::ranges::copy(changes, std::back_inserter(sum.changes[path]));
  }
  sum.changedByCommands.insert(track.changedByCommands.begin(), track.changedByCommands.end());
  for (const std::string& folder : track.createdFolders) {
    if (!sum.removedFolders.contains(folder)) sum.createdFolders.insert(folder);
  }
  for (const auto& [folder, mode] : track.removedFolders) {
    if (sum.createdFolders.erase(folder) == 0) sum.removedFolders.emplace(folder, mode);
  }
}

/// All that is left of that turn and the later ones.
Selection selectRewind(const History& history, const std::string& turnId,
                       checkpoints::Store& store) {
  const UndoParams everything;
  History::Track certain;
  History::Track uncertain;
  std::map<std::string, std::string> firstTurnOf;
  for (const History::Track& track : history.tracks) {
    if (track.isUndo || history.isBefore(track.turnId, turnId)) continue;
    appendTrack(track.uncertain ? uncertain : certain, track);
    for (const auto& [path, changes] : track.changes) firstTurnOf.emplace(path, track.turnId);
  }
  Selection selection = selectFrom(certain, everything, store).value_or(Selection());
  keepLastCopies(selection, {});
  for (NetChange& step : selection.steps) {
    if (!MissingContent::removesArchive(step)) continue;
    keepArchives(std::span(&step, 1), history, firstTurnOf[step.path], everything);
  }
  Selection doubtful = selectFrom(uncertain, everything, store).value_or(Selection());
  for (NetChange& step : doubtful.steps) {
    if (certain.changes.contains(step.path)) continue;
    step.notKept = uncertainReason;
    selection.steps.push_back(std::move(step));
  }
  return selection;
}

}  // namespace

Selection selectUndo(const History& history, const UndoParams& params, checkpoints::Store& store) {
  if (params.turnId) history.requireTurn(*params.turnId);
  if (params.turnId && params.withLaterTurns) return selectRewind(history, *params.turnId, store);
  std::optional<Selection> ofSession;
  if (params.hunks && !params.turnId) ofSession = selectFrom(history.whole, params, store);
  for (auto track = history.tracks.rbegin(); track != history.tracks.rend(); ++track) {
    if (params.turnId && track->turnId != *params.turnId) continue;
    if (track->isUndo && params.turnId) {
      throw Failure(Fault::invalidArguments,
                    "That turn is an undo or a redo. Use session/redo, or undo the turn that made "
                    "the change.");
    }
    if (track->isUndo) continue;
    std::optional<Selection> selection = track->uncertain && !params.path
                                             ? refusalFor(history, *track, params, store)
                                             : selectFrom(*track, params, store);
    if (!selection || (ofSession && meansOtherLines(*selection, *ofSession, store))) continue;
    keepLastCopies(*selection, {track.base(), history.tracks.end()});
    keepArchives(selection->steps, history, selection->turnId, params);
    // The user has been told once, and earlier turns must stay within reach.
    if (!params.turnId && !params.path && track->undoneBefore && isBeyondUndo(*selection)) continue;
    return std::move(*selection);
  }
  if (!params.hunks) return {params.turnId.value_or("")};

  // The session's diff has hunks that no single turn has.
  if (!params.turnId) {
    std::optional<Selection> selection = std::move(ofSession);
    if (!selection && params.path) selection = selectFrom(history.wholeUncertain, params, store);
    if (selection) {
      keepLastCopies(*selection, {});
      return std::move(*selection);
    }
  }
  throw Failure(Fault::notFound,
                "Not all of those hunks are among the changes that are left to undo. Ask for "
                "session/diff again.");
}

Selection selectRedo(const History& history, const RedoParams& params, checkpoints::Store& store) {
  if (params.turnId) history.requireTurn(*params.turnId);
  const std::vector<History::Undone> turns = history.undoneByTurn();
  const auto choose = [&](const auto& undos) -> std::optional<Selection> {
    for (const History::Undone& undo : undos) {
      if (params.turnId && undo.turnId != *params.turnId) continue;
      if (auto selection = selectRedoOf(undo, params, store)) return selection;
    }
    return std::nullopt;
  };
  std::optional<Selection> selection =
      params.turnId || params.hunks ? choose(turns) : choose(std::views::reverse(history.undone));
  if (!selection && params.hunks) {
    throw Failure(Fault::notFound,
                  "Not all of those hunks are among the undone changes of one turn. Ask for "
                  "session/diff with `undone` again.");
  }
  if (!selection) return {};
  findPartlyRedone(*selection, turns);
  const std::set<std::string_view> holding = foldersHolding(*selection);
  for (const History::Track& track : history.tracks) {
    if (!selection->turnId.empty() && track.turnId != selection->turnId) continue;
    for (const auto& [folder, mode] : track.removedFolders) {
      if (holding.contains(folder) ||
          selection->leavingFolders.contains(std::string(tree::parentPath(folder)))) {
        selection->leavingFolders.insert(folder);
      }
    }
  }
  return std::move(*selection);
}

}  // namespace lockstep::review
