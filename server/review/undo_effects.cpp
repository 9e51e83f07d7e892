#include "server/review/undo_effects.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/failure.hpp"
#include "workspace/text/diff.hpp"

namespace lockstep::review {
namespace {

/// For the effect that creates a moved file, the one that removes it from its old path.
std::map<const NetChange*, const NetChange*> pairMoves(const std::vector<NetChange>& effects,
                                                       const std::vector<NetChange>& steps) {
  const auto effectsAt = [&](const std::string& path) {
    return std::ranges::equal_range(effects, path, {}, &NetChange::path);
  };
  std::map<const NetChange*, const NetChange*> sources;
  for (const NetChange& step : steps) {
    if (step.from.empty()) continue;
    const auto leaving = effectsAt(step.path);
    const auto arriving = effectsAt(step.from);
    if (leaving.size() == 1 && !arriving.empty() && !leaving.front().logged().after.exists &&
        !arriving.front().logged().before.exists) {
      sources.emplace(&arriving.front(), &leaving.front());
    }
  }
  return sources;
}

std::string diffOfMove(const NetChange& source, const NetChange& target) {
  const uint32_t before = source.logged().before.mode;
  const uint32_t after = target.logged().after.mode;
  if (source.notKept || target.notKept || (before != 0 && after != 0 && before != after)) {
    return source.view().diff + target.view().diff;
  }
  const auto bytesOf = [&](const std::optional<workspace::Content>& content) {
    return source.unseen || target.unseen ? "" : workspace::bytesIn(content).value_or("");
  };
  return workspace::diffMove(source.path, target.path, bytesOf(source.before),
                             bytesOf(target.after));
}

}  // namespace

void describeEffects(UndoResult& result, std::vector<NetChange>& effects,
                     const std::vector<NetChange>& steps, checkpoints::Store& store,
                     const workspace::Roots& roots) {
  std::ranges::stable_sort(effects, {}, &NetChange::path);
  const std::map<const NetChange*, const NetChange*> sources = pairMoves(effects, steps);
  std::set<const NetChange*> leaving;
  for (const auto& [target, source] : sources) leaving.insert(source);

  DiffText diff;
  for (const NetChange& effect : effects) {
    const bool isNewPath = result.files.empty() || result.files.back() != effect.path;
    if (isNewPath) result.files.push_back(effect.path);
    if (leaving.contains(&effect)) continue;
    const auto move = sources.find(&effect);
    if (move != sources.end()) {
      result.listed.push_back(fmt::format("{} → {}", move->second->path, effect.path));
    } else if (isNewPath) {
      result.listed.push_back(effect.path);
    }
    try {
      if (diff.isFull()) {
        diff.skip();
        continue;
      }
      const NetChange loaded = effect.loaded(store);
      diff.add(readableDiff(roots, effect.path,
                            move == sources.end()
                                ? loaded.view().diff
                                : diffOfMove(move->second->loaded(store), loaded)));
    } catch (const Failure&) {
      diff.skip();  // A dry run's merges are not in the store.
    }
  }
  result.diff = diff.finish();
}

}  // namespace lockstep::review
