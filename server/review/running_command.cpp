#include "server/review/running_command.hpp"

namespace lockstep::review {

using checkpoints::Change;
using checkpoints::Mark;

void RunningCommand::markUnknown(const Path& root, const std::string& path) {
  if (const auto seen = seen_.find(root); seen != seen_.end()) seen->second.marks[path] = Mark{};
}

void RunningCommand::witness(const Observation& observation) {
  if (observation.sweep.headMoved && !start_.canWriteGit) headMoved_.insert(observation.root);
  for (const std::string& path : observation.retracted) {
    const auto runs = changes_.find({observation.root, path});
    if (runs == changes_.end()) continue;
    runs->second.pop_back();
    if (runs->second.empty()) changes_.erase(runs);
  }

  // It may have read such a file before or after the write, so no version is the one that it saw.
  const auto seen = seen_.find(observation.root);
  if (seen == seen_.end()) return;
  for (const Change& change : observation.byOthers) {
    const auto shown = seen->second.marks.find(change.path);
    if (shown == seen->second.marks.end() || shown->second != Mark::of(change.after)) {
      markUnknown(observation.root, change.path);
    }
  }
}

void RunningCommand::takeChanges(const Observation& observation, bool uncertain) {
  for (const Change& change : observation.sweep.changes) {
    std::vector<Run>& runs = changes_[{observation.root, change.path}];
    if (!runs.empty() && Change{"", runs.back().change.after, change.before}.isEmpty()) {
      runs.back().change.after = change.after;
      runs.back().uncertain = runs.back().uncertain || uncertain;
    } else {
      runs.push_back({change, uncertain});
    }
  }
  for (const std::string& folder : observation.sweep.createdFolders) {
    createdFolders_.push_back(observation.root / folder);
  }
}

std::vector<RunningCommand::Batch> RunningCommand::keepChanges(Observed& observed) {
  std::map<std::pair<size_t, bool>, Batch> batches;
  for (const auto& [place, runs] : std::exchange(changes_, {})) {
    const auto& [root, path] = place;
    for (size_t i = 0; i < runs.size(); ++i) {
      const Change& change = runs[i].change;
      std::optional<LoggedChange> logged =
          change.isEmpty() ? std::nullopt : observed.keep(root, change);
      if (!logged) continue;
      const bool uncertain = runs[i].uncertain || headMoved_.contains(root);
      Batch& batch = batches[{i, uncertain}];
      batch.uncertain = uncertain;
      batch.changes.push_back(std::move(*logged));

      // What it made itself, such as a report or a cache, is part of the state that it ran in.
      const auto seen = seen_.find(root);
      if (!uncertain && !change.before && runs.size() == 1 && seen != seen_.end()) {
        seen->second.marks[path] = Mark::of(change.after);
      }
    }
  }
  std::vector<Batch> inOrder;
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
