#include "server/review/undo.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/async/scope.hpp"
#include "base/text.hpp"
#include "server/review/carry_over.hpp"
#include "server/review/databases.hpp"
#include "server/review/git_use.hpp"
#include "server/review/restore.hpp"
#include "server/review/undo_effects.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::review {
namespace {

using workspace::FileState;
using workspace::Formatting;

std::string listForModel(const std::vector<std::string>& paths) {
  constexpr size_t most = 40;
  if (paths.size() <= most) return join(paths, ", ");
  return fmt::format("{} and {} more", join(std::span(paths).first(most), ", "),
                     paths.size() - most);
}

std::string noteForModel(Direction direction, const UndoResult& result) {
  const bool undo = direction == Direction::undo;
  std::string text = undo ? "The user undid some of your changes."
                          : "The user restored changes of yours that they had undone.";
  if (result.files.empty()) {
    text = fmt::format("The user asked to {} changes of yours, but no file changed.",
                       undo ? "undo" : "restore");
  } else {
    text += fmt::format(" These files changed, so read them again before editing them: {}.",
                        listForModel(result.files));
  }
  std::vector<std::string> conflicts;
  conflicts.reserve(result.conflicts.size());
  for (const UndoResult::Conflict& conflict : result.conflicts) conflicts.push_back(conflict.path);
  if (!conflicts.empty()) {
    text += fmt::format(" These could not be {} and were left as they are: {}.",
                        undo ? "undone" : "restored", listForModel(conflicts));
  }
  if (undo) text += " Do not make the same changes again unless asked to.";
  if (constexpr size_t most = 8000; !result.diff.empty() && result.diff.size() <= most) {
    text += "\n\n" + result.diff;
  }
  return text;
}

}  // namespace

Undo::Undo(edits::Files& files, checkpoints::Store& store, SealedStore& sealed,
           call::SessionContext& session, Direction direction, Selection selection)
    : files_(files),
      store_(store),
      sealed_(sealed),
      session_(session),
      direction_(direction),
      selection_(std::move(selection)) {}

Formatting Undo::formatting() const {
  return selection_.merge ? Formatting::layout : Formatting::spacing;
}

void Undo::refuse(const NetChange& step, std::string reason) {
  conflicts_.emplace(step.path, std::move(reason));
  missing_.add(step);
  missing_.addLines(step);
}

bool Undo::holdBackCopy(const NetChange& step) {
  const std::optional<std::string> missing = missing_.heldBy(step, selection_.wholeTurn);
  if (missing) refuse(step, MissingContent::reasonToStay(*missing));
  return missing.has_value();
}

Task<Undo::Steps> Undo::takeBlocked(Steps& steps) {
  Names leaving;
  for (const NetChange* step : steps) {
    if (!step->logged().after.exists) leaving.insert(step->path);
  }
  const auto isFree = [&](const NetChange* step) {
    return step->logged().before.exists || !isInTheWay(leaving, step->path);
  };
  const auto firstBlocked = std::stable_partition(steps.begin(), steps.end(), isFree);
  const Steps candidates(firstBlocked, steps.end());
  steps.erase(firstBlocked, steps.end());
  // It must be known beforehand that the path will be clear, as what leaves may be the last copy.
  Steps blocked;
  for (const NetChange* step : candidates) {
    const std::optional<workspace::RootedPath> path =
        files_.roots().locate(files_.roots().paths().front() / step->path);
    const bool taken =
        co_await async::offload([&] { return path && holdsOtherFiles(*path, leaving); });
    if (taken) {
      refuse(*step, "a folder with other files has taken its place");
    } else {
      blocked.push_back(step);
    }
  }
  co_return blocked;
}

Undo::Steps Undo::takeSpareLinks(Steps& steps, const workspace::Roots& roots) {
  const auto sharedInodeOf = [&](const NetChange* step) -> std::optional<uint64_t> {
    const auto stamp = tree::Stamp::of(roots.paths().front() / step->path);
    return stamp && stamp->links > 1 ? std::optional(stamp->inode) : std::nullopt;
  };
  std::set<std::optional<uint64_t>> restored;
  for (const NetChange* step : steps) {
    const LoggedChange sides = step->logged();
    if (sides.before.exists && sides.after.exists) restored.insert(sharedInodeOf(step));
  }
  restored.erase(std::nullopt);
  Steps spare;
  std::erase_if(steps, [&](const NetChange* step) {
    if (restored.empty() || step->logged().after.exists ||
        !restored.contains(sharedInodeOf(step))) {
      return false;
    }
    spare.push_back(step);
    return true;
  });
  return spare;
}

Task<Undo::Plan> Undo::plan(const Steps& steps, std::stop_token stop) {
  Plan plan;
  std::set<std::pair<uint64_t, std::string>> writtenInPlace;
  for (const NetChange* step : steps) {
    try {
      const workspace::RootedPath path = files_.locator.resolve(
          step->path, workspace::LastLink::keep, edits::Locator::Suspects::allowed);
      if (path.name != step->path)
        throw Failure(Fault::conflict, "a folder on its path is now a link");
      const FileState file = co_await files_.reader.state(path, stop);
      const auto target = co_await async::offload(
          [&] { return carryOver(step->loaded(store_), file, formatting(), direction_); });
      const std::optional<tree::Stamp> stamp = tree::Stamp::of(path.absolute());
      // Writing one of a file's names restores them all.
      if (LoggedChange::Side::of(target) == LoggedChange::Side::of(file.content) ||
          (target && stamp && stamp->links > 1 &&
           !writtenInPlace.emplace(stamp->inode, target->digest()).second)) {
        plan.needless.push_back(step);
      } else {
        plan.writes.push_back({step,
                               {path, file.digest(), target},
                               {step->path, file.content, target},
                               file.document.has_value()});
      }
    } catch (const Mergeable& failure) {
      if (direction_ == Direction::undo) mergeable_.insert(step->path);
      refuse(*step,
             direction_ == Direction::undo ? failure.what() : "a later edit overlaps the change");
    } catch (const Failure& failure) {
      if (failure.fault() == Fault::cancelled) throw;
      refuse(*step, failure.what());
    }
  }
  std::erase_if(plan.needless, [&](const NetChange* step) {
    return isDatabaseLog(step->path) && holdBackDatabase(*step);
  });
  // A file that stays may be the reason for another to stay.
  for (size_t held = 1; held > 0;) {
    // With a conflict, this compares the lines of every file.
    co_await async::offloadIf(!conflicts_.empty(), [&] {
      held = std::erase_if(plan.writes, [&](const Write& one) { return holdBackCopy(*one.step); });
    });
    held +=
        std::erase_if(plan.writes, [&](const Write& one) { return holdBackDatabase(*one.step); });
  }
  co_return plan;
}

Task<bool> Undo::refuseStuck(const Plan& plan) {
  std::vector<std::pair<const NetChange*, std::string>> stuck;
  co_await async::offload([&] {
    for (const Write& write : plan.writes) {
      // The edit of an open file may not touch the disk, which only a real try would show.
      if (dryRun_ && write.isOpen) continue;
      if (auto reason = whyStuck(write.change.path)) stuck.emplace_back(write.step, *reason);
    }
  });
  for (auto& [step, reason] : stuck) refuse(*step, std::move(reason));
  co_return !stuck.empty();
}

bool Undo::refuseBuffers(const Plan& plan, const std::string& reason) {
  const size_t before = conflicts_.size();
  for (const Write& write : plan.writes) {
    if (write.isOpen) refuse(*write.step, reason);
  }
  return conflicts_.size() > before;
}

Task<std::optional<Failure>> Undo::tryWrite(const Plan& plan, std::stop_token stop) {
  if (dryRun_ || plan.writes.empty()) co_return std::nullopt;
  edits::WriteRequest request{
      .event = {.origin = events::Origin::undo,
                .action = direction_,
                .uncertain = selection_.uncertain},
      .label = direction_ == Direction::undo ? "Lockstep: undo" : "Lockstep: redo",
      .since = since_};
  request.changes.reserve(plan.writes.size());
  for (const Write& write : plan.writes) request.changes.push_back(write.change);
  try {
    co_await files_.writer.write(session_, std::move(request), stop);
  } catch (const Failure& failure) {
    if (failure.fault() == Fault::cancelled || failure.fault() == Fault::editUnconfirmed) throw;
    co_return failure;
  }
  co_return std::nullopt;
}

Task<> Undo::writeBatch(Steps steps, std::stop_token stop) {
  // A keystroke between the plan and the write makes it stale, and a new plan merges it.
  constexpr int mostRaces = 10;
  for (int races = 0;;) {
    std::erase_if(steps, [&](const NetChange* step) { return conflicts_.contains(step->path); });
    Plan planned = co_await plan(steps, stop);
    if (dryRun_) {
      const bool anyStuck = co_await refuseStuck(planned);
      if (anyStuck) continue;
    }
    const std::optional<Failure> failure = co_await tryWrite(planned, stop);
    if (failure) {
      const Fault fault = failure->fault();
      const bool raced = fault == Fault::stale || fault == Fault::exists ||
                         fault == Fault::unsavedChanges || fault == Fault::conflict;
      if (raced && ++races < mostRaces) continue;
      const bool anyStuck = co_await refuseStuck(planned);
      if (anyStuck || (raced && refuseBuffers(planned, failure->what()))) continue;
      throw Failure(fault, failure->what());
    }
    for (Write& write : planned.writes) {
      done_.push_back(write.step);
      if (effects_.size() >= mostLoaded) write.effect.unload();
      effects_.push_back(std::move(write.effect));
    }
    needless_.insert(needless_.end(), planned.needless.begin(), planned.needless.end());
    co_return;
  }
}

Task<> Undo::write(Steps steps, std::stop_token stop) {
  if (steps.size() > mostLoaded) {
    // New files go first, and removals last.
    std::ranges::stable_partition(steps, [](auto* step) { return step->logged().after.exists; });
    std::ranges::stable_partition(steps, [](auto* step) { return !step->logged().before.exists; });
  }
  for (size_t first = 0; first < steps.size(); first += mostLoaded) {
    const auto part = std::span(steps).subspan(first, std::min(mostLoaded, steps.size() - first));
    Steps batch(part.begin(), part.end());
    co_await writeBatch(std::move(batch), stop);
  }
}

/// A change that is gone already is used up, unless git has put it aside and may bring it back.
Task<> Undo::settleNeedless() {
  Steps aside;
  const workspace::Roots roots = files_.roots();
  const auto findAside = [&] {
    std::map<Path, std::optional<int64_t>> checkouts;
    Steps absent;
    for (const NetChange* step : needless_) {
      const std::optional<workspace::RootedPath> path =
          roots.locate(roots.paths().front() / step->path);
      if (!path) continue;
      if (!checkouts.contains(path->root)) checkouts[path->root] = lastCheckoutIn(path->root);
      const std::optional<int64_t> time = checkouts[path->root];
      if (!time) continue;
      const std::chrono::sys_seconds justAfter{std::chrono::seconds(*time + 1)};
      if (events::formatTime(justAfter) <= selection_.since) continue;
      const std::optional<tree::Stamp> stamp = tree::Stamp::of(path->absolute());
      if (!stamp) {
        absent.push_back(step);
      } else if (stamp->changed / 1'000'000'000 <= *time + 1) {
        aside.push_back(step);
      }
    }
    if (!aside.empty() || effects_.empty()) aside.insert(aside.end(), absent.begin(), absent.end());
  };
  if (selection_.wholeTurn && !needless_.empty()) co_await async::offload(findAside);
  for (const NetChange* step : aside) {
    conflicts_.emplace(step->path,
                       "git has taken the change out, by a stash, a checkout or a reset. Bring it "
                       "back first, or undo this file by its path to give it up");
  }
  for (const NetChange* step : std::exchange(needless_, {})) {
    if (!conflicts_.contains(step->path)) done_.push_back(step);
  }
}

void Undo::removeEmptied(const std::set<std::string>& createdFolders, const Steps& blocked) const {
  Names returning;
  for (const NetChange* step : blocked) returning.insert(step->path);
  Names folders(selection_.leavingFolders.begin(), selection_.leavingFolders.end());
  for (const NetChange& effect : effects_) {
    if (effect.logged().after.exists) continue;
    for (auto folder = tree::parentPath(effect.path); !folder.empty();
         folder = tree::parentPath(folder)) {
      const std::string name(folder);
      const bool wanted =
          (createdFolders.contains(name) && !selection_.returningFolders.contains(name)) ||
          returning.contains(name) || isInTheWay(returning, name);
      if (!wanted || !folders.insert(name).second) break;
    }
  }
  for (auto name = folders.rbegin(); name != folders.rend(); ++name) {
    const auto path = files_.roots().locate(files_.roots().paths().front() / *name);
    if (path && !path->relative.empty()) tree::removeEmptyFolder(path->root, path->relative);
  }
}

Task<> Undo::run(const std::set<std::string>& createdFolders, std::stop_token stop) {
  Steps steps;
  for (const NetChange& step : selection_.steps) {
    if (step.notKept) {
      refuse(step, *step.notKept);
    } else {
      steps.push_back(&step);
    }
  }
  if (steps.empty()) co_return;
  const workspace::Roots roots = files_.roots();
  const auto addFolders = [&] { makeFolders(roots, selection_.returningFolders, foldersMade_); };
  const bool addsFolders = !dryRun_ && !selection_.returningFolders.empty();

  Steps blocked = co_await takeBlocked(steps);
  if (addsFolders) co_await async::offload(addFolders);
  co_await moveBack(steps, stop);
  co_await restoreUnseen(steps, false);
  Steps unseen;
  std::ranges::copy_if(steps, std::back_inserter(unseen),
                       [](auto* step) { return !!step->unseen; });
  std::erase_if(steps, [](const NetChange* step) { return !!step->unseen; });
  Steps spareLinks = co_await async::offload([&] { return takeSpareLinks(steps, roots); });
  co_await write(std::move(spareLinks), stop);
  co_await write(std::move(steps), stop);
  co_await restoreUnseen(unseen, true);
  if (dryRun_) {
    for (const NetChange* step : blocked) effects_.push_back(*step);
    co_return;
  }
  removeEmptied(createdFolders, blocked);
  if (blocked.empty()) co_return;
  if (addsFolders) co_await async::offload(addFolders);
  co_await restoreUnseen(blocked, false);
  co_await write(std::move(blocked), stop);
}

Task<UndoResult> Undo::result() {
  co_await settleNeedless();
  UndoResult result;
  if (!selection_.turnId.empty()) result.turnId = selection_.turnId;
  for (const auto& [path, reason] : conflicts_) result.conflicts.push_back({path, reason});
  result.mergeable.assign(mergeable_.begin(), mergeable_.end());
  const workspace::Roots roots = files_.roots();
  co_await async::offload([&] {
    describeEffects(result, effects_, selection_.steps, store_, roots);
    effects_ = std::vector<NetChange>();
  });
  co_return result;
}

Task<UndoResult> Undo::preview(std::stop_token stop) {
  dryRun_ = true;
  const std::set<std::string> noFolders;
  co_await run(noFolders, stop);
  co_return co_await result();
}

Task<UndoResult> Undo::apply(const std::set<std::string>& createdFolders, std::stop_token stop) {
  if (selection_.steps.empty()) co_return co_await result();
  // What has been done stands whatever becomes of the rest, so it must be recorded.
  UndoResult outcome;
  bool finished = false;
  const auto runToEnd = [&]() -> Task<> {
    co_await run(createdFolders, stop);
    finished = true;
  };
  const auto recordOutcome = [&]() -> Task<> {
    setFolderModes(files_.roots(), foldersMade_);
    if (!finished && done_.empty()) co_return;
    logUnwritten();
    outcome = co_await result();
    co_await record(outcome);
  };
  co_await async::finally(runToEnd(), recordOutcome());
  co_return outcome;
}

Task<> Undo::record(const UndoResult& result) {
  events::ReviewUndone undone{.files = result.files,
                              .turnId = selection_.turnId,
                              .action = direction_,
                              .uncertain = selection_.uncertain,
                              .text = noteForModel(direction_, result)};
  for (const UndoResult::Conflict& conflict : result.conflicts) {
    undone.conflicts.push_back(conflict.path);
    undone.reasons[conflict.path] = conflict.reason;
  }
  co_await async::offload([&] {
    for (const NetChange* step : done_) undone.steps.push_back(step->keep(store_));
  });
  std::vector<std::string> partly;
  std::ranges::copy_if(selection_.partly, std::back_inserter(partly),
                       [&](const std::string& path) { return !conflicts_.contains(path); });
  if (!partly.empty()) undone.partly = std::move(partly);
  session_.record(std::move(undone));
}

}  // namespace lockstep::review
