#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "server/review/carry_over.hpp"
#include "server/review/keeper.hpp"
#include "server/review/restore.hpp"
#include "server/review/undo.hpp"
#include "workspace/disk/entries.hpp"
#include "workspace/paths/generated.hpp"
#include "workspace/scan/ignore.hpp"

namespace lockstep::review {
namespace {

/// A command's writes there are not logged, so a change cannot be taken for the user's edit.
bool isBeyondTracking(const workspace::RootedPath& path) {
  return workspace::mayBeGenerated(path.relative) &&
         workspace::IgnoreRules::forRoot(path.root).ignoresPath(path.relative, false);
}

}  // namespace

Task<> Undo::moveBack(Steps& steps, std::stop_token stop) {
  std::map<std::string_view, const NetChange*> returning;
  for (const NetChange* step : steps) {
    if (!step->logged().before.exists) returning[step->path] = step;
  }
  std::set<const NetChange*> moved;
  Steps edits;
  for (const NetChange* step : steps) {
    const auto source = returning.find(step->from);
    if (source == returning.end() || step->logged().after.exists) continue;
    const bool done = co_await moveBack(*step, *source->second, edits, stop);
    if (!done) continue;
    moved.insert({step, source->second});
    returning.erase(source);
  }
  // Buffers follow the moves that are logged.
  logUnwritten();
  std::erase_if(steps, [&](const NetChange* step) { return moved.contains(step); });
  steps.insert(steps.end(), edits.begin(), edits.end());
}

/// The file takes along whatever has been typed in it since.
Task<bool> Undo::moveBack(const NetChange& leaving, const NetChange& returning, Steps& edits,
                          std::stop_token stop) {
  async::throwIfCancelled(stop);
  LoggedChange out = leaving.logged();
  const bool edited = out.before != returning.logged().after;
  if (edited && (leaving.unseen || returning.unseen)) co_return false;
  NetChange edit{returning.path};
  try {
    const workspace::RootedPath from = placeOf(files_.roots(), leaving.path);
    const workspace::RootedPath to = placeOf(files_.roots(), returning.path);
    if (!canMove(from, to)) co_return false;
    if (!leaving.unseen) {
      const workspace::FileState file = co_await files_.reader.state(from, stop);
      const editor::Editor* editor = files_.buffers.editor;
      if (file.dirty && (editor == nullptr || !editor->native())) co_return false;
      const bool overwritten = co_await async::offload(
          [&] { return file.digest() != out.before.digest && isBeyondTracking(from); });
      if (overwritten) co_return false;
      const auto requireMerge = [&] {
        edit.before = leaving.loaded(store_).before;
        edit.after = returning.loaded(store_).after;
        carryOver(edit, file, formatting(), direction_);
      };
      if (edited) co_await async::offload(requireMerge);
    }
    if (!dryRun_) {
      const bool renamed = co_await async::offload([&] { return workspace::moveEntry(from, to); });
      if (!renamed) co_return false;
    }
  } catch (const Failure& failure) {
    if (failure.fault() == Fault::cancelled) throw;
    co_return false;
  }

  const NetChange* arrival = &returning;
  if (edited && !dryRun_) {
    arrival = &halves_.emplace_back(NetChange{returning.path, std::nullopt, edit.before});
    edits.push_back(&halves_.emplace_back(std::move(edit)));
  }
  done_.insert(done_.end(), {&leaving, arrival});
  effects_.insert(effects_.end(), {leaving, *arrival});
  out.from.reset();
  unwritten_.insert(unwritten_.end(), {std::move(out), arrival->logged()});
  unwritten_.back().from = leaving.path;
  co_return true;
}

Task<> Undo::restoreUnseen(Steps& steps, bool removals) {
  const auto isDue = [&](const NetChange* step) {
    return step->unseen && step->unseen->after.exists != removals;
  };
  for (const NetChange* step : steps) {
    if (!isDue(step) || holdBackCopy(*step) || holdBackDatabase(*step)) continue;
    const LoggedChange change = step->logged();
    const auto isRestorable = [](const auto& side) {
      return side.id.empty() || SealedStore::isId(side.id);
    };
    try {
      const workspace::RootedPath path = placeOf(files_.roots(), step->path);
      const std::optional<workspace::Document> open = files_.documents().find(path.absolute());
      if (open && open->touched()) throw Failure(Fault::conflict, "it has unsaved changes");
      bool written = false;
      if (isRestorable(change.before) && isRestorable(change.after)) {
        written = co_await async::offload(
            [&] { return restoreSealed(path, change, store_, sealed_, dryRun_); });
      } else if (const auto now = tree::Stamp::of(path.absolute());
                 removals ? now.has_value()
                          : !S_ISDIR(change.after.mode) &&
                                (!now || Keeper::identityOf(*now) != change.after.id)) {
        // A dependency folder that has gone since is no loss.
        throw Failure(Fault::conflict, "it was not copied, and could not be moved back");
      }
      done_.push_back(step);
      if (!written) continue;
      effects_.push_back(*step);
      unwritten_.push_back(change);
    } catch (const Failure& failure) {
      refuse(*step, failure.what());
    }
  }
  logUnwritten();
  std::erase_if(steps, isDue);
}

void Undo::logUnwritten() {
  std::vector<LoggedChange> changes = std::exchange(unwritten_, {});
  if (dryRun_ || changes.empty()) return;
  std::ranges::sort(changes, {}, &LoggedChange::path);
  session_.record(events::FilesChanged{.origin = events::Origin::undo,
                                       .action = direction_,
                                       .uncertain = selection_.uncertain,
                                       .files = std::move(changes)});
}

}  // namespace lockstep::review
