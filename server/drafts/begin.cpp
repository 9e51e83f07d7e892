#include "server/drafts/begin.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "sandbox/private_folder.hpp"
#include "server/drafts/ignored.hpp"
#include "server/drafts/snapshot.hpp"
#include "server/drafts/start_layer.hpp"
#include "server/events/draft.hpp"
#include "workspace/paths/generated.hpp"
#include "workspace/paths/git_layout.hpp"

namespace lockstep::drafts {
namespace {

void requireDraftable(const config::Settings& settings, const workspace::Roots& roots) {
  const std::vector<Path> outermost = index::outermostRoots(roots);
  if (outermost.size() != 1 || outermost.front() != roots.paths().front()) {
    throw Failure(Fault::unsupported,
                  "A draft covers one folder, and this workspace has several. Open the one to work "
                  "in by itself, or the folder that holds them all.");
  }
  if (!settings.sandbox.backends.empty() && settings.sandbox.backends.front() == "docker") {
    throw Failure(Fault::unsupported,
                  "A draft cannot use the docker backend, whose containers would get the real "
                  "files. Set sandbox.backend to \"auto\", or use an ordinary session.");
  }
}

/// The root's own, and those of the repositories that lie in its tracked folders.
void freezeRepositories(const std::vector<Overlay>& overlays,
                        const std::optional<workspace::GitLayout>& layout,
                        const checkpoints::Baseline& baseline) {
  if (layout) {
    freezeGit(overlays.back(), layout->commonDir);
    freezeGit(overlays.back(), layout->gitDir);
  }
  baseline.forEachFolder([&](const std::string& path, const auto& /*node*/) {
    const Path gitDir = tree::absolutePath(baseline.root(), path) / ".git";
    const std::optional<tree::Stamp> stamp = tree::Stamp::of(gitDir);
    if (stamp && stamp->kind() == tree::Kind::folder) freezeGit(overlays.front(), gitDir);
  });
}

void recordStart(const Path& draftFolder, const checkpoints::Baseline& baseline,
                 const std::vector<edits::UnsavedBuffer>& buffers, Snapshot::Facts facts) {
  const Path& root = baseline.root();
  facts.targets = {root};
  const std::optional<workspace::GitLayout> layout = workspace::findGitLayout(root);
  if (layout && !isWithin(layout->commonDir, root)) facts.targets.push_back(layout->commonDir);
  // A home folder that is a repository has to stay writable.
  if (layout && layout->workTree != root &&
      !isWithin(workspace::realPath(draftFolder), layout->workTree)) {
    facts.enclosing = layout->workTree;
  }
  const std::vector<Overlay> overlays = Snapshot::overlaysOf(draftFolder, facts);
  for (const Overlay& overlay : overlays) {
    requireOverlays(overlay);
    makeLayers(overlay);
  }
  freezeRepositories(overlays, layout, baseline);

  Files unsaved;
  for (const edits::UnsavedBuffer& buffer : buffers) {
    const std::string& path = buffer.path.relative;
    if (baseline.covers(path)) {
      unsaved.emplace(path, buffer.content);
    } else if (!workspace::gitFolderOf(path)) {
      coverFile(overlays.front(), root / path, buffer.content.bytes(),
                modeOfContent(buffer.content));
    }
  }
  Snapshot::write(draftFolder, baseline, unsaved, std::move(facts));
}

}  // namespace

Task<> begin(Path draftFolder, edits::Files& files, review::Review& review, std::stop_token stop) {
  requireDraftable(files.settings, files.roots());
  co_await files.buffers.catchUp();
  std::vector<edits::UnsavedBuffer> buffers = co_await files.unsaved.list();
  std::erase_if(buffers, [&](const edits::UnsavedBuffer& buffer) {
    return files.locator.sensitive().covers(buffer.path.relative);
  });
  const Snapshot::Facts facts{.startedAt = tree::fileClockNow(),
                              .sensitive = files.settings.sandbox.sensitive};
  const Path root = files.roots().paths().front();
  const review::BaselineUse record = [&](const checkpoints::Baseline& baseline) {
    recordStart(draftFolder, baseline, buffers, facts);
  };
  co_await review.withBaseline(root, record, std::move(stop));
}

void removeFiles(const Path& draftFolder) {
  const std::optional<tree::Folder> folder = tree::Folder::open(draftFolder, "");
  if (!folder) return;
  for (const tree::Folder::Item& item : folder->list()) {
    if (item.name != tree::baseName(events::DraftStatus::file))
      sandbox::removeTree(draftFolder / item.name);
  }
}

}  // namespace lockstep::drafts
