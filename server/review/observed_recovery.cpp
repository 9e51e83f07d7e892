#include <fmt/format.h>

#include <utility>

#include "base/failure.hpp"
#include "server/review/observed.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::review {
namespace {

using checkpoints::Baseline;
using checkpoints::Capturer;
using checkpoints::Loss;
using checkpoints::Mark;
using checkpoints::Version;

/// A file that is older than its path was moved there, or has only come into sight.
bool wasMadeBefore(const Path& root, const std::string& path, const tree::Stamp& stamp,
                   int64_t time) {
  const std::optional<tree::Folder> folder = tree::Folder::open(root, tree::parentPath(path));
  const std::optional<int64_t> born =
      folder ? folder->birthTime(std::string(tree::baseName(path))) : std::nullopt;
  return born.value_or(stamp.modified) < time;
}

/// Two servers may differ in which files they had room for, and so mark one file in two ways.
bool onlyMarkedAnew(const Mark& then, const checkpoints::TrackedFile& file, int64_t time) {
  return file.stamp.changed < time && (file.version.loss != Loss::none ||
                                       Capturer::lost(file.stamp, Loss::storeFull).id == then.id);
}

std::optional<Version> versionOnDisk(const Baseline& baseline, const std::string& path) {
  if (const auto file = baseline.find(path)) return file->version;
  if (baseline.covers(path)) return std::nullopt;
  const std::optional<tree::Stamp> stamp = tree::Stamp::of(baseline.root() / path);
  return stamp ? std::optional(Capturer::lost(*stamp, Loss::untracked)) : std::nullopt;
}

}  // namespace

/// The copies went with the server that made them. That leaves git, the store and the file itself.
Version Observed::rebuild(const Baseline& baseline, const std::string& path, const Mark& mark,
                          const KnownDigests& known) {
  Version version{.id = mark.id, .mode = mark.mode, .size = mark.size, .loss = Loss::interrupted};
  if (mark.mode == 0) return version;
  if (const auto file = baseline.find(path); file && file->version.id == mark.id) {
    version = file->version;
    version.mode = mark.mode;
    return version;
  }
  version.repository = baseline.repositoryWith(mark.id, mark.size);
  if (version.repository) {
    version.loss = Loss::none;
    return version;
  }
  for (const std::string& digest : known(roots_.nameOf(baseline.root() / path))) {
    const std::optional<std::string> bytes = store_.get(digest);
    if (bytes && git::ObjectId::ofBlob(*bytes) == mark.id)
      return capturer_.copyOf(*bytes, mark.mode);
  }
  return version;
}

std::vector<LoggedChange> Observed::keepSince(const UnfinishedCommand& command,
                                              const KnownDigests& known) {
  std::vector<LoggedChange> changes;
  for (const auto& [root, text] : command.manifests) {
    const auto tracked = tracked_.find(root);
    if (tracked == tracked_.end()) continue;
    const Baseline& baseline = tracked->second->baseline;
    std::optional<checkpoints::Manifest> state = checkpoints::Manifest::decode(text, baseline);
    const std::optional<checkpoints::Marks> differing =
        state ? tracked->second->states.differences(std::move(*state), {}) : std::nullopt;
    if (!differing) {
      throw Failure(Fault::notFound,
                    fmt::format("The earlier state of {} has been pruned.", root.native()));
    }
    for (const auto& [path, then] : *differing) {
      const auto file = baseline.find(path);
      if (then && file && onlyMarkedAnew(*then, *file, command.startedAt)) continue;
      checkpoints::Change change{path, std::nullopt, versionOnDisk(baseline, path)};
      if (then) {
        change.before = rebuild(baseline, path, *then, known);
      } else if (file && wasMadeBefore(root, path, file->stamp, command.startedAt)) {
        change.before = Capturer::lost(file->stamp, Loss::untracked);
      }
      if (std::optional<LoggedChange> kept = keep(root, change))
        changes.push_back(std::move(*kept));
    }
  }
  return changes;
}

bool Observed::tracks(const Path& root) const { return tracked_.contains(root); }

}  // namespace lockstep::review
