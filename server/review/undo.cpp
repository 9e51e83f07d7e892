#include "server/review/undo.hpp"

#include <fmt/core.h>

#include <utility>

#include "base/async/scope.hpp"
#include "base/text.hpp"
#include "workspace/text/merge.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::review {
namespace {

using workspace::Content;
using workspace::FileState;

bool holdSame(const std::optional<Content>& a, const std::optional<Content>& b) {
  return a && b ? a->digest() == b->digest() && a->symlink == b->symlink : !a && !b;
}

[[noreturn]] void refuseStep(const std::string& reason) { throw Failure(Fault::conflict, reason); }

/// What the file is to hold once the step is carried over to it. Throws `conflict`.
std::optional<Content> carryOver(const NetChange& step, const FileState& file) {
  const std::optional<Content>& now = file.content;
  if (file.conflict) refuseStep("it has unsaved changes, and has also changed on disk");
  if (!step.after) {
    if (now && !holdSame(now, step.before)) refuseStep("it has been edited since");
    if (file.dirty) refuseStep("it has unsaved changes");
    return std::nullopt;
  }
  if (!now) {
    if (step.before) refuseStep("it has been deleted since");
    return step.after;
  }

  Content target = *step.after;
  if (!holdSame(now, step.before) && !holdSame(now, step.after)) {
    if (!step.before) refuseStep("another file has taken its place");
    std::optional<std::string> merged;
    if (!now->symlink && !step.before->symlink && !target.symlink) {
      merged = workspace::mergeThreeWay(step.before->bytes(), target.bytes(), now->bytes());
    }
    if (!merged) refuseStep("a later edit overlaps the change");
    target = Content(std::move(*merged));
  }
  const bool modeUntouched = step.before && step.before->mode == now->mode;
  target.mode = modeUntouched && step.after->mode ? step.after->mode : now->mode;
  return target;
}

bool isInTheWay(const std::set<std::string, std::less<>>& deleted, const std::string& path) {
  const auto below = deleted.lower_bound(path + '/');
  if (below != deleted.end() && below->starts_with(path + '/')) return true;
  for (auto above = tree::parentPath(path); !above.empty(); above = tree::parentPath(above)) {
    if (deleted.contains(above)) return true;
  }
  return false;
}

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

Undo::Undo(edits::Files& files, checkpoints::Store& store, call::SessionContext& session,
           Direction direction, Selection selection)
    : files_(files),
      store_(store),
      session_(session),
      direction_(direction),
      selection_(std::move(selection)) {
  std::set<std::string, std::less<>> deleted;
  for (const NetChange& step : selection_.steps) {
    if (!step.notKept && !step.after) deleted.insert(step.path);
  }
  for (const NetChange& step : selection_.steps) {
    if (step.notKept) {
      total_.conflicts.push_back({step.path, *step.notKept});
    } else {
      (!step.before && isInTheWay(deleted, step.path) ? second_ : first_).push_back(&step);
    }
  }
}

Task<Undo::Plan> Undo::plan(const Steps& steps, std::stop_token stop) {
  Plan plan;
  std::set<std::pair<uint64_t, std::string>> writtenInPlace;
  for (const NetChange* step : steps) {
    try {
      const workspace::RootedPath path = files_.locator.resolve(
          step->path, workspace::LastLink::keep, edits::Locator::Suspects::allowed);
      if (path.name != step->path) refuseStep("a folder on its path is now a link");
      const FileState file = co_await files_.reader.state(path, stop);
      const auto target = co_await async::offload([&] { return carryOver(*step, file); });
      plan.done.push_back(step);
      if (LoggedChange::Side::of(target) == LoggedChange::Side::of(file.content)) continue;
      if (const auto stamp = tree::Stamp::of(path.absolute());
          target && stamp && stamp->links > 1) {
        // Writing one of a file's names restores them all.
        if (!writtenInPlace.emplace(stamp->inode, target->digest()).second) continue;
      }
      plan.writes.push_back({path, file.digest(), target});
      plan.effects.push_back({step->path, file.content, target});
    } catch (const Failure& failure) {
      if (failure.fault() == Fault::cancelled) throw;
      plan.conflicts.push_back({step->path, failure.what()});
    }
  }
  co_return plan;
}

void Undo::adopt(Plan plan) {
  for (NetChange& effect : plan.effects) total_.effects.push_back(std::move(effect));
  for (UndoResult::Conflict& conflict : plan.conflicts) {
    total_.conflicts.push_back(std::move(conflict));
  }
  total_.done.insert(total_.done.end(), plan.done.begin(), plan.done.end());
}

Task<> Undo::perform(const Steps& steps, std::stop_token stop) {
  // A keystroke between the plan and the write makes it stale, and a new plan merges it.
  constexpr int attempts = 10;
  const bool undo = direction_ == Direction::undo;
  for (int attempt = 1;; ++attempt) {
    Plan planned = co_await plan(steps, stop);
    edits::WriteRequest request{.changes = std::move(planned.writes),
                                .event = {.origin = events::Origin::undo,
                                          .action = direction_,
                                          .uncertain = selection_.uncertain},
                                .label = undo ? "Lockstep: undo" : "Lockstep: redo"};
    try {
      if (!request.changes.empty())
        co_await files_.writer.write(session_, std::move(request), stop);
      adopt(std::move(planned));
      co_return;
    } catch (const Failure& failure) {
      const bool raced = failure.fault() == Fault::stale || failure.fault() == Fault::exists;
      if (!raced || attempt == attempts) throw;
    }
  }
}

void Undo::removeEmptied(const std::set<std::string>& createdFolders) const {
  std::set<std::string, std::less<>> returning;
  for (const NetChange* step : second_) returning.insert(step->path);
  for (const NetChange& effect : total_.effects) {
    if (effect.after) continue;
    for (auto folder = tree::parentPath(effect.path); !folder.empty();
         folder = tree::parentPath(folder)) {
      const std::string name(folder);
      const bool wanted =
          createdFolders.contains(name) || returning.contains(name) || isInTheWay(returning, name);
      const auto path = files_.roots().locate(files_.roots().paths().front() / name);
      if (!wanted || !path || path->relative.empty() ||
          !tree::removeEmptyFolder(path->root, path->relative)) {
        break;
      }
    }
  }
}

Task<UndoResult> Undo::result() {
  UndoResult result{.conflicts = total_.conflicts};
  if (!selection_.turnId.empty()) result.turnId = selection_.turnId;
  co_await async::offload([&] {
    DiffText diff;
    for (const NetChange& effect : total_.effects) {
      result.files.push_back(effect.path);
      diff.add(effect);
    }
    result.diff = diff.finish();
  });
  co_return result;
}

Task<UndoResult> Undo::preview(std::stop_token stop) {
  adopt(co_await plan(first_, stop));
  for (const NetChange* step : second_) total_.effects.push_back(*step);
  co_return co_await result();
}

Task<UndoResult> Undo::apply(const std::set<std::string>& createdFolders, std::stop_token stop) {
  if (selection_.steps.empty()) co_return co_await result();
  co_await perform(first_, stop);
  removeEmptied(createdFolders);
  // The first write stands whatever becomes of the second, so it must be recorded.
  UndoResult outcome;
  const auto recordOutcome = [&]() -> Task<> {
    outcome = co_await result();
    co_await record(outcome);
  };
  co_await async::finally(perform(second_, stop), recordOutcome());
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
    for (const NetChange* step : total_.done) undone.steps.push_back(step->keep(store_));
  });
  session_.record(std::move(undone));
}

}  // namespace lockstep::review
