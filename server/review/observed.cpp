#include "server/review/observed.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "server/index/path_index.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::review {
namespace {

using checkpoints::Baseline;
using checkpoints::Change;
using checkpoints::Loss;
using checkpoints::TrackedFile;
using checkpoints::Version;

std::optional<std::string> relativeIn(const Path& root, const Path& path) {
  if (path == root || !isWithin(path, root)) return std::nullopt;
  return path.lexically_relative(root).string();
}

checkpoints::Buffers buffersIn(const Path& root, const std::vector<ShownBuffer>& buffers) {
  checkpoints::Buffers inRoot;
  for (const ShownBuffer& buffer : buffers) {
    if (const auto path = relativeIn(root, buffer.path)) inRoot[*path] = buffer.bytes;
  }
  return inRoot;
}

/// Without what an editor adds or drops on its own.
std::string asEditorsSeeIt(std::string_view bytes) {
  std::string text = workspace::withEndings(workspace::withoutBom(bytes), "\n");
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

/// Whether the file now holds text that its buffer had first. A reload is the other way round.
bool isSaveOf(const workspace::Document& document, const Change& change) {
  const auto changedAfter = [&](const std::optional<Version>& version) {
    // Files are stamped by a clock that lags by up to a tick.
    constexpr std::chrono::milliseconds tick(4);
    return !version || document.changedAt.time_since_epoch() >
                           std::chrono::nanoseconds(version->writtenAt) + tick;
  };
  // A buffer that is merely behind the disk also has the text first, if a command goes back to it.
  const bool typedIn = document.touched() || (change.before && changedAfter(change.before));
  if (!change.after || !typedIn || changedAfter(change.after)) return false;
  const std::optional<std::string> after = change.after->read();
  const std::string text = asEditorsSeeIt(document.text.toString());
  if (!after || asEditorsSeeIt(*after) != text) return false;
  const std::optional<std::string> before = change.before ? change.before->read() : std::nullopt;
  return !before || asEditorsSeeIt(*before) != text;
}

/// Whether a sweep may have caught the save half done: the file moved aside, emptied, or written up
/// to the end of a block.
bool isUnfinishedSave(const std::optional<Version>& seen, std::string_view saved) {
  constexpr uint64_t block = 4096;
  if (!seen) return true;
  if (seen->size % block != 0 || seen->size >= saved.size()) return false;
  const std::optional<std::string> bytes = seen->read();
  return bytes && saved.starts_with(*bytes);
}

checkpoints::Capturer capturerFor(const Observed::Rules& rules, const config::Paths& paths) {
  // What one command changes, before and after, must fit in a store that has just been pruned.
  return {std::make_shared<checkpoints::Spool>(paths.checkpoints(), rules.storeBytes / 2),
          std::min<uint64_t>(rules.fileBytes, workspace::maxFileBytes)};
}

}  // namespace

Observed::Observed(Rules rules, const config::Paths& paths, checkpoints::Store& store,
                   tree::Watchers& watchers)
    : rules_(std::move(rules)),
      paths_(paths),
      store_(store),
      watchers_(watchers),
      capturer_(capturerFor(rules_, paths)) {}

void Observed::setRules(Rules rules) {
  const std::lock_guard lock(sweeping_);
  rules_ = std::move(rules);
  tracked_.clear();
  capturer_ = capturerFor(rules_, paths_);
}

void Observed::followRoots(const workspace::Roots& roots) {
  roots_ = roots;
  const std::vector<Path> outermost = index::outermostRoots(roots);
  std::erase_if(tracked_, [&](const auto& root) {
    return std::find(outermost.begin(), outermost.end(), root.first) == outermost.end();
  });
  for (const Path& root : outermost) {
    if (tracked_.contains(root)) continue;
    Baseline::Options options{
        .sensitive = workspace::SensitivePaths(rules_.sensitive),
        .excluded = {workspace::realPath(paths_.state), workspace::realPath(paths_.config)}};
    tracked_[root] =
        std::make_unique<Root>(root, watchers_.of(root), capturer_, std::move(options), store_);
  }
}

std::vector<Observation> Observed::sweep(const workspace::Roots& roots, const OtherWriters& others,
                                         const std::stop_token& stop) {
  const std::lock_guard lock(sweeping_);
  followRoots(roots);
  std::vector<Observation> observations;
  observations.reserve(tracked_.size());
  for (const auto& [path, root] : tracked_) observations.push_back(observe(*root, others, stop));
  return observations;
}

bool Observed::covers(const Path& root, std::string_view path) const {
  const std::lock_guard lock(sweeping_);
  const auto tracked = tracked_.find(root);
  return tracked != tracked_.end() && tracked->second->baseline.covers(path);
}

std::optional<TrackedFile> Observed::find(const Path& root, std::string_view path) const {
  const std::lock_guard lock(sweeping_);
  const auto tracked = tracked_.find(root);
  return tracked == tracked_.end() ? std::nullopt : tracked->second->baseline.find(path);
}

bool Observed::hadFile(const Path& root, std::string_view folder,
                       bool (*isWanted)(std::string_view)) const {
  const std::lock_guard lock(sweeping_);
  const auto tracked = tracked_.find(root);
  const auto* node =
      tracked == tracked_.end() ? nullptr : tracked->second->baseline.findNode(folder);
  return node != nullptr && node->files.anyName(isWanted);
}

Observation Observed::observe(Root& root, const OtherWriters& others,
                              const std::stop_token& stop) const {
  Baseline& baseline = root.baseline;
  std::map<std::string, Save> saves;
  for (const auto& [absolute, save] : others.saves) {
    const std::optional<std::string> path = relativeIn(baseline.root(), absolute);
    if (path) saves.emplace(*path, Save{save, baseline.find(*path)});
  }

  Observation seen{baseline.root(), baseline.sweep(stop)};
  root.states.note(seen.sweep);
  std::map<Path, const workspace::Document*> open;
  for (const workspace::Document& document : others.documents) open[document.path] = &document;
  std::erase_if(seen.sweep.changes, [&](const Change& change) {
    if (saves.contains(change.path)) return true;
    const Path absolute = baseline.root() / change.path;
    const auto document = open.find(absolute);
    const bool byOthers = others.patched.contains(absolute) ||
                          (document != open.end() && isSaveOf(*document->second, change));
    if (byOthers) seen.byOthers.push_back(change);
    return byOthers;
  });

  for (const auto& [path, save] : saves) {
    if (baseline.covers(path) && !others.patched.contains(baseline.root() / path)) {
      splitAtSave(seen, path, save, baseline.find(path));
    }
  }
  return seen;
}

/// A save splits a file's change in two: the user's part, and what happened to it afterwards.
void Observed::splitAtSave(Observation& seen, const std::string& path, const Save& save,
                           const std::optional<TrackedFile>& file) const {
  const auto earlier = save.earlier ? std::optional(save.earlier->version) : std::nullopt;
  const auto now = file ? std::optional(file->version) : std::nullopt;
  const std::optional<Version>& model = earlier ? earlier : now;
  const bool stands = now && (now->loss != Loss::none || now->read() == *save.bytes);
  const std::optional<Version> saved =
      stands || !model || model->loss == Loss::sensitive
          ? now
          : std::optional(capturer_.copyOf(*save.bytes, model->mode));

  // A file that is unwritten since the last sweep was saved before it, too.
  const bool seenAlready =
      save.wasSwept() || (file && save.earlier && save.earlier->stamp == file->stamp);
  if (seenAlready || isUnfinishedSave(earlier, *save.bytes)) {
    seen.retracted.emplace_back(path, earlier);
  }
  if (seenAlready) seen.retracted.emplace_back(path, saved);
  if (Change first{path, earlier, saved}; !first.isEmpty())
    seen.byOthers.push_back(std::move(first));
  if (Change rest{path, saved, now}; !rest.isEmpty()) seen.sweep.changes.push_back(std::move(rest));
}

std::optional<LoggedChange> Observed::keep(const Path& root, const Change& change) {
  LoggedChange logged{roots_.nameOf(root / change.path)};
  Loss loss = isValidUtf8(logged.path) ? Loss::none : Loss::badName;
  for (const std::optional<Version>& side : {change.before, change.after}) {
    if (side && side->loss != Loss::none && loss != Loss::sensitive) loss = side->loss;
  }
  const bool mayCopy = loss != Loss::sensitive && loss != Loss::untracked;
  const auto keepSide = [&](const std::optional<Version>& version) {
    LoggedChange::Side side{.exists = version.has_value(), .mode = version ? version->mode : 0};
    if (!version || version->loss != Loss::none || !mayCopy) return side;
    try {
      side.digest = store_.keep(*version);
      if (!side.digest) loss = Loss::notInGit;
    } catch (const Failure&) {
      loss = Loss::storeFull;
    }
    return side;
  };
  logged.before = keepSide(change.before);
  logged.after = keepSide(change.after);
  if (loss != Loss::none) logged.notKept = checkpoints::explain(loss);
  if (!logged.notKept && logged.before == logged.after) return std::nullopt;
  return logged;
}

Seen Observed::present(const std::vector<ShownBuffer>& buffers) {
  Seen seen;
  for (const auto& [path, root] : tracked_) {
    seen[path] = root->states.present(buffersIn(path, buffers));
  }
  return seen;
}

std::vector<std::optional<std::vector<std::string>>> Observed::changedSince(
    const std::vector<StoredState>& states, const std::vector<ShownBuffer>& buffers) {
  std::vector<std::optional<std::vector<std::string>>> changed(states.size(),
                                                               std::vector<std::string>());
  for (const auto& [path, root] : tracked_) {
    std::vector<std::string> digests;
    for (const StoredState& state : states) {
      const auto digest = state.find(path);
      digests.push_back(digest == state.end() ? "" : digest->second);
    }
    const auto inRoot = root->states.changedSince(digests, buffersIn(path, buffers));
    for (size_t i = 0; i < states.size(); ++i) {
      std::optional<std::vector<std::string>>& names = changed[i];
      const std::optional<std::vector<std::string>>& files = inRoot[i];
      if (!files || states[i].size() != tracked_.size()) names.reset();
      if (!names || !files) continue;
      for (const std::string& file : *files) names->push_back(roots_.nameOf(path / file));
    }
  }
  return changed;
}

}  // namespace lockstep::review
