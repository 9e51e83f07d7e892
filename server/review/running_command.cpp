#include "server/review/running_command.hpp"

namespace lockstep::review {

using checkpoints::Change;
using checkpoints::Mark;

/// It may have read the file before or after the write, so no version is the one that it saw,
/// unless it was shown that very text as a buffer.
void RunningCommand::noteForeignWrite(const Path& root, const Change& change) {
  const auto seen = seen_.find(root);
  if (seen == seen_.end()) return;
  const auto [shown, isNew] = seen->second.marks.try_emplace(change.path);
  if (isNew || shown->second != Mark::of(change.after)) shown->second = Mark{};
}

void RunningCommand::retract(const Path& root, const std::string& path,
                             const std::optional<checkpoints::Version>& version) {
  std::vector<Run>& runs = changes_[{root, path}];
  // Before it had written anything, the same save may have been caught with the file gone or empty.
  while (!runs.empty()) {
    const Change& last = runs.back().change;
    if (last.after && last.after->size > 0 && !Change{"", last.after, version}.isEmpty()) break;
    if (last.after && last.after->size > 0) noteForeignWrite(root, last);
    runs.pop_back();
  }
}

/// Joins those of the first `count` runs that follow on from each other.
void RunningCommand::joinRuns(std::vector<Run>& runs, size_t count) {
  std::vector<Run> joined;
  for (size_t i = 0; i < runs.size(); ++i) {
    Run& run = runs[i];
    if (i == 0 || i >= count ||
        !Change{"", joined.back().change.after, run.change.before}.isEmpty()) {
      joined.push_back(std::move(run));
    } else {
      joined.back().change.after = std::move(run.change.after);
      joined.back().uncertain = joined.back().uncertain || run.uncertain;
    }
  }
  runs = std::move(joined);
}

void RunningCommand::witness(const Observation& observation) {
  if (observation.sweep.headMoved && !start_.canWriteGit && isJudgedByTiming())
    headMoved_.insert(observation.root);
  for (const auto& [path, version] : observation.retracted)
    retract(observation.root, path, version);
  for (const Change& change : observation.byOthers) noteForeignWrite(observation.root, change);
}

void RunningCommand::takeChanges(const Path& root, const std::vector<Change>& changes,
                                 bool uncertain) {
  for (const Change& change : changes) {
    std::vector<Run>& runs = changes_[{root, change.path}];
    // The last few stay apart, since they may yet be retracted.
    if (runs.size() > 2) joinRuns(runs, runs.size() - 1);
    runs.push_back({change, uncertain});
  }
}

void RunningCommand::takeChanges(const Observation& observation, bool uncertain) {
  takeChanges(observation.root, observation.sweep.changes, uncertain);
  for (const std::string& folder : observation.sweep.createdFolders) {
    createdFolders_.push_back(observation.root / folder);
  }
}

TouchedChanges RunningCommand::keepChanges(Observed& observed, const workspace::Roots& roots,
                                           bool ended) {
  TouchedChanges changes = noticed_ ? noticed_->take(ended) : TouchedChanges();
  for (const auto& [path, stamp] : changes.made) {
    const std::optional<workspace::RootedPath> rooted = roots.locate(path);
    const auto file = rooted ? observed.find(rooted->root, rooted->relative) : std::nullopt;
    if (rooted && file && file->stamp == stamp && seen_.contains(rooted->root)) {
      seen_[rooted->root].marks[rooted->relative] = Mark::of(file->version);
    }
  }
  for (ChangeBatch& batch : keepRuns(observed, changes.writtenAt))
    changes.batches.push_back(std::move(batch));
  for (const Path& folder : std::exchange(createdFolders_, {})) {
    changes.createdFolders.push_back(roots.nameOf(folder));
  }
  return changes;
}

std::vector<ChangeBatch> RunningCommand::keepRuns(Observed& observed,
                                                  std::map<std::string, int64_t>& writtenAt) {
  std::map<std::pair<size_t, bool>, ChangeBatch> batches;
  for (auto& [place, runs] : std::exchange(changes_, {})) {
    const auto& [root, path] = place;
    joinRuns(runs, runs.size());
    for (size_t i = 0; i < runs.size(); ++i) {
      const Change& change = runs[i].change;
      std::optional<LoggedChange> logged =
          change.isEmpty() ? std::nullopt : observed.keep(root, change);
      if (!logged) continue;
      if (logged->before.digest && change.before) {
        writtenAt[*logged->before.digest] = change.before->writtenAt;
      }
      const bool uncertain = runs[i].uncertain || headMoved_.contains(root);
      ChangeBatch& batch = batches[{i, uncertain}];
      batch.uncertain = uncertain;
      batch.changes.push_back(std::move(*logged));

      // What it made itself, such as a report or a cache, is part of the state that it ran in.
      const auto seen = seen_.find(root);
      if (!uncertain && !change.before && runs.size() == 1 && seen != seen_.end()) {
        seen->second.marks[path] = Mark::of(change.after);
      }
    }
  }
  std::vector<ChangeBatch> inOrder;
  inOrder.reserve(batches.size());
  for (auto& [order, batch] : batches) inOrder.push_back(std::move(batch));
  return inOrder;
}

StoredState RunningCommand::keepState(checkpoints::Store& store) const {
  StoredState state;
  for (const auto& [root, manifest] : seen_) state[root] = store.put(manifest.encode());
  return state;
}

}  // namespace lockstep::review
