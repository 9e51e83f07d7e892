#include "workspace/checkpoints/baseline.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "workspace/checkpoints/scan.hpp"
#include "workspace/paths/git_layout.hpp"

namespace lockstep::checkpoints {
namespace {

/// Sorts by path, and joins the changes of a file that was looked at more than once.
std::vector<Change> joinedByPath(std::vector<Change> changes) {
  std::stable_sort(changes.begin(), changes.end(),
                   [](const Change& a, const Change& b) { return a.path < b.path; });
  std::vector<Change> joined;
  for (Change& change : changes) {
    if (!joined.empty() && joined.back().path == change.path) {
      joined.back().after = std::move(change.after);
    } else {
      joined.push_back(std::move(change));
    }
  }
  std::erase_if(joined, [](const Change& change) { return change.isEmpty(); });
  return joined;
}

void visitNodes(const std::string& path, const Baseline::Node& node,
                const std::function<void(const std::string&, const Baseline::Node&)>& visit) {
  visit(path, node);
  for (const auto& [name, child] : node.folders) {
    visitNodes(tree::childPath(path, name), *child, visit);
  }
}

}  // namespace

bool isEditorsOwnFile(std::string_view name) {
  const bool isVimSwap = name.starts_with('.') && name.size() > 5 &&
                         name.substr(name.size() - 4, 3) == ".sw" && name.back() >= 'a' &&
                         name.back() <= 'p';
  return isVimSwap || name.starts_with(".#") || (name.starts_with('#') && name.ends_with('#')) ||
         name.ends_with('~') || name.ends_with(".kate-swp");
}

bool Baseline::Node::leavesOut(std::string_view name, bool isFolder) const {
  return ignored || (!isFolder && isEditorsOwnFile(name)) || rules.ignores(name, isFolder);
}

Baseline::Baseline(Path root, std::shared_ptr<tree::Watcher> watcher, Capturer capturer,
                   Options options)
    : root_(std::move(root)),
      capturer_(std::move(capturer)),
      options_(std::move(options)),
      stalePaths_(root_, std::move(watcher), tree::Interest::contents, options_.watchLimit),
      top_(std::make_unique<Node>()) {}

void Baseline::openRootCheckout() {
  const std::optional<workspace::GitLayout> layout = workspace::findGitLayout(root_);
  if (!layout || checkouts_.contains("")) return;
  outerIgnoreFiles_ = {layout->commonDir / "info/exclude"};
  if (layout->excludesFile) outerIgnoreFiles_.push_back(*layout->excludesFile);
  if (auto repository = git::Repository::open(layout->workTree)) {
    const std::string prefix =
        root_ == layout->workTree ? "" : root_.lexically_relative(layout->workTree).string();
    checkouts_[""] = std::make_shared<Checkout>(std::move(repository), "", prefix);
    checkouts_[""]->loadIndex();
  }
}

std::vector<std::optional<tree::Stamp>> Baseline::outerIgnoreStamps() const {
  std::vector<std::optional<tree::Stamp>> stamps;
  stamps.reserve(outerIgnoreFiles_.size());
  for (const Path& file : outerIgnoreFiles_) stamps.push_back(tree::Stamp::of(file));
  return stamps;
}

Sweep Baseline::sweep(const std::stop_token& stop) {
  using Depth = Scan::Depth;
  const int64_t startedAt = tree::fileClockNow();
  const bool isFirst = !sweptAt_;
  if (isFirst) openRootCheckout();

  std::set<std::string> relist;
  for (const auto& [folder, checkout] : checkouts_) {
    if (!checkout->followHead()) continue;
    relist.insert(folder);
    found_.headMoved = true;
  }
  if (std::exchange(outerIgnoreStamps_, outerIgnoreStamps()) != outerIgnoreStamps_)
    relist.insert("");
  std::erase_if(hardLinked_, [this](const std::string& path) {
    stalePaths_.invalidate(path);
    const std::optional<TrackedFile> file = find(path);
    return !file || file->stamp.links == 1;
  });
  const tree::Staleness stale = stalePaths_.poll();
  for (const std::string& path : stale.trees) {
    const std::string_view name = tree::baseName(path);
    if (workspace::IgnoreRules::isIgnoreFile(name)) relist.emplace(tree::parentPath(path));
  }
  relist.insert(stale.listings.begin(), stale.listings.end());
  if (isFirst) relist.clear();

  Scan scan(*this, isFirst ? stop : std::stop_token());
  try {
    // Listings come first, since they bring the ignore rules and the commits up to date.
    for (const std::string& path : relist) scan.lookAgain(path, Depth::listing);
    for (const std::string& path : stale.trees) scan.lookAgain(path, Depth::tree);
    if (isFirst) {
      scan.confirmPresumed();
    } else if (scan.sawNewHardLink()) {
      scan.lookAgain("", Depth::tree);
    }
  } catch (...) {
    scan.finish();
    stalePaths_.invalidate("");
    throw;
  }
  scan.finish();

  for (const auto& [folder, checkout] : checkouts_) checkout->dropIndex();
  sweptAt_ = startedAt;
  Sweep sweep = std::exchange(found_, {});
  if (isFirst) return {};
  sweep.changes = joinedByPath(std::move(sweep.changes));
  return sweep;
}

Baseline::Node* Baseline::findNode(std::string_view path) const {
  Node* node = top_.get();
  if (path.empty()) return node;
  for (const std::string_view name : split(path, '/')) {
    const auto child = node->folders.find(name);
    if (child == node->folders.end()) return nullptr;
    node = child->second.get();
  }
  return node;
}

std::optional<TrackedFile> Baseline::find(std::string_view path) const {
  const Node* node = findNode(tree::parentPath(path));
  return node == nullptr ? std::nullopt : node->files.find(tree::baseName(path));
}

bool Baseline::covers(std::string_view path) const {
  if (find(path)) return true;
  const Path absolute = root_ / path;
  const auto holdsIt = [&](const Path& folder) {
    return isWithin(absolute, folder) && !isWithin(root_, folder);
  };
  if (std::any_of(options_.excluded.begin(), options_.excluded.end(), holdsIt)) return false;

  std::string_view folder = tree::parentPath(path);
  const Node* node = findNode(folder);
  while (node == nullptr) {
    folder = tree::parentPath(folder);
    node = findNode(folder);
  }
  return !node->ignored && !isEditorsOwnFile(tree::baseName(path)) &&
         !node->rules.ignoresPath(path.substr(folder.empty() ? 0 : folder.size() + 1), false);
}

void Baseline::forEachFolder(
    const std::function<void(const std::string& path, const Node&)>& visit) const {
  visitNodes("", *top_, visit);
}

std::optional<git::Tree> Baseline::committedFolder(const git::ObjectId& id) const {
  for (const auto& [folder, checkout] : checkouts_) {
    if (std::optional<git::Tree> found = checkout->repository()->tree(id)) return found;
  }
  return std::nullopt;
}

std::shared_ptr<git::Repository> Baseline::repositoryWith(const git::ObjectId& blob,
                                                          uint64_t size) const {
  for (const auto& [folder, checkout] : checkouts_) {
    if (checkout->repository()->checkedOut(blob, size)) return checkout->repository();
  }
  return nullptr;
}

}  // namespace lockstep::checkpoints
