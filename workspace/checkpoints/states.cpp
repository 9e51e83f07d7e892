#include "workspace/checkpoints/states.hpp"

#include <utility>

#include "base/failure.hpp"
#include "workspace/disk/content.hpp"

namespace lockstep::checkpoints {
namespace {

constexpr size_t mostDriftBeforeNewBase = 1000;

void noteChange(Marks& drift, const Change& change) {
  const bool wasListed = change.before && change.before->loss != Loss::untracked;
  const auto then =
      drift.try_emplace(change.path, wasListed ? Mark::of(change.before) : std::nullopt).first;
  if (then->second == Mark::of(change.after)) drift.erase(then);
}

}  // namespace

void States::note(const Sweep& sweep) {
  for (auto& [base, drift] : drift_) {
    for (const Change& change : sweep.changes) noteChange(drift, change);
    for (const Change& change : sweep.adjustments) noteChange(drift, change);
  }
}

std::optional<Mark> States::markNow(const std::string& path, const Buffers& buffers) const {
  const std::optional<TrackedFile> file = baseline_.find(path);
  if (const auto buffer = buffers.find(path); buffer != buffers.end()) {
    return Mark::of(git::ObjectId::ofBlob(*buffer->second), file ? file->version.mode : fileType);
  }
  return file ? Mark::of(file->version) : std::nullopt;
}

Manifest States::present(const Buffers& buffers) {
  if (base_.empty() || drift_[base_].size() > mostDriftBeforeNewBase || !store_.has(base_)) {
    const std::string base = store_.put(describe(baseline_));
    drift_.erase(std::exchange(base_, base));
    drift_[base_].clear();
  }
  Manifest state{.base = base_};
  for (const auto& [path, then] : drift_[base_]) {
    if (const std::optional<Mark> now = markNow(path, {}); now != then) state.marks[path] = now;
  }
  for (const auto& [path, bytes] : buffers) {
    if (baseline_.covers(path)) state.marks[path] = markNow(path, buffers);
  }
  return state;
}

const Marks* States::driftFrom(const std::string& base) {
  if (const auto known = drift_.find(base); known != drift_.end()) return &known->second;
  std::optional<Manifest> listed = Manifest::load(store_, base, baseline_);
  if (!listed) return nullptr;

  Marks& drift = drift_[base] = std::move(listed->marks);
  baseline_.forEachFolder([&](const std::string& folder, const Baseline::Node& node) {
    node.files.forEach([&](const std::string& name, const TrackedFile& file) {
      const auto then = drift.try_emplace(tree::childPath(folder, name)).first;
      if (then->second == Mark::of(file.version.id, file.version.mode)) drift.erase(then);
    });
  });
  return &drift;
}

bool States::stillHolds(const std::string& path, const std::optional<Mark>& then,
                        const Buffers& buffers) const {
  const std::optional<Mark> now = markNow(path, buffers);
  if (now == then) return true;
  if (!then || (now && now->kind != then->kind)) return false;

  // The same bytes get another mark once git has converted them, or stopped tracking them.
  const std::optional<TrackedFile> file = baseline_.find(path);
  if (buffers.contains(path) || (file && !file->version.repository)) return false;
  if (!file && baseline_.covers(path)) return false;
  try {
    const workspace::DiskFile disk = workspace::readDisk({baseline_.root(), path, path});
    return disk.content && git::ObjectId::ofBlob(disk.content->bytes()) == then->id;
  } catch (const Failure&) {
    return false;
  }
}

std::optional<Marks> States::differences(Manifest state, const Buffers& buffers) {
  const Marks* drift = driftFrom(state.base);
  if (drift == nullptr) return std::nullopt;

  Marks suspects = std::move(state.marks);
  suspects.insert(drift->begin(), drift->end());
  for (const auto& [path, bytes] : buffers) {
    if (baseline_.covers(path)) suspects.try_emplace(path, markNow(path, {}));
  }
  std::erase_if(suspects,
                [&](const auto& file) { return stillHolds(file.first, file.second, buffers); });
  return suspects;
}

std::optional<std::vector<std::string>> States::changedSince(const std::string& state,
                                                             const Buffers& buffers) {
  std::optional<Manifest> manifest = Manifest::load(store_, state, baseline_);
  const std::optional<Marks> differing =
      manifest ? differences(std::move(*manifest), buffers) : std::nullopt;
  if (!differing) return std::nullopt;
  std::vector<std::string> changed;
  changed.reserve(differing->size());
  for (const auto& [path, then] : *differing) changed.push_back(path);
  return changed;
}

std::vector<std::optional<std::vector<std::string>>> States::changedSince(
    const std::vector<std::string>& states, const Buffers& buffers) {
  std::map<std::string, std::optional<std::vector<std::string>>> answers;
  std::vector<std::optional<std::vector<std::string>>> inOrder;
  for (const std::string& state : states) {
    const auto [answer, isNew] = answers.try_emplace(state);
    if (isNew) answer->second = changedSince(state, buffers);
    inOrder.push_back(answer->second);
  }
  return inOrder;
}

}  // namespace lockstep::checkpoints
