#include "server/context/file_list.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "base/failure.hpp"
#include "workspace/disk/content.hpp"

namespace lockstep::context {
namespace {

constexpr size_t mostListedNames = 1'000'000;

}  // namespace

// Ignored folders can be very many, so they are polled and take none of the user's watches.
FileList::FileList(Path root, std::shared_ptr<tree::Watcher> watcher, Ignored ignored,
                   Excluded excluded)
    : root_(root),
      ignored_(ignored),
      excluded_(std::move(excluded)),
      stalePaths_(std::move(root), std::move(watcher), tree::Interest::names,
                  ignored == Ignored::included ? 0 : tree::Notifier::fairShare()) {}

void FileList::refresh(const std::stop_token& stop) {
  for (const auto& [path, listing] : folders_) {
    for (const auto& [file, stamp] : listing.ignoreFiles) {
      if (tree::Stamp::of(file) != stamp) stalePaths_.invalidate(path);
    }
  }
  const tree::Staleness stale = stalePaths_.poll();
  std::set<std::string> again(stale.listings.begin(), stale.listings.end());
  for (const std::string& path : stale.trees) {
    forget(path);
    again.emplace(tree::parentPath(path));
  }
  try {
    for (const std::string& path : again) {
      if (path.empty() || folders_.contains(path)) list(path, stop);
    }
  } catch (...) {
    stalePaths_.invalidate("");
    throw;
  }
}

/// Lists the folder, and those below it that are not known yet.
void FileList::list(const std::string& path, const std::stop_token& stop) {
  if (stop.stop_requested()) throw Cancelled();
  std::vector<tree::Folder::Item> items;
  stalePaths_.add(path);
  try {
    if (const auto folder = tree::Folder::open(root_, path)) items = folder->list();
  } catch (const Failure&) {
    items.clear();  // A folder that cannot be read is offered as an empty one.
  }

  Listing fresh;
  if (ignored_ == Ignored::leftOut) {
    for (const tree::Folder::Item& item : items) {
      if (!workspace::IgnoreRules::isIgnoreFile(item.name)) continue;
      const Path file = tree::absolutePath(root_, tree::childPath(path, item.name));
      fresh.ignoreFiles.emplace_back(file, tree::Stamp::of(file));
    }
    if (path.empty()) {
      fresh.rules = workspace::IgnoreRules::forRoot(root_);
    } else {
      const workspace::IgnoreRules& above = folders_.find(tree::parentPath(path))->second.rules;
      const std::string_view name = tree::baseName(path);
      fresh.rules = fresh.ignoreFiles.empty() ? above.enterPlain(name) : above.enter(name);
    }
  }

  Listing& listing = folders_[path];
  size_ -= listing.entries.size();
  std::set<std::string> subfolders;
  for (const tree::Folder::Item& item : items) {
    if (size_ + fresh.entries.size() >= mostListedNames) break;
    const bool isFolder = item.kind == tree::Kind::folder;
    if (item.kind == tree::Kind::other || item.name == ".git" ||
        workspace::isStagingName(item.name) ||
        (ignored_ == Ignored::leftOut && fresh.rules.ignores(item.name, isFolder))) {
      continue;
    }
    std::string child = tree::childPath(path, item.name);
    if (isFolder) {
      if (excluded_(child)) continue;
      if (tree::depthOf(child) < tree::deepestFolder) subfolders.insert(child);
      child += '/';
    }
    const uint64_t mask = FuzzyQuery::maskOf(child);
    fresh.entries.push_back({std::move(child), mask, item.kind == tree::Kind::link});
  }
  size_ += fresh.entries.size();

  const Listing old = std::exchange(listing, std::move(fresh));
  for (const Entry& entry : old.entries) {
    if (!entry.path.ends_with('/')) continue;
    const std::string folder = entry.path.substr(0, entry.path.size() - 1);
    if (old.ignoreFiles != listing.ignoreFiles || !subfolders.contains(folder)) forget(folder);
  }
  for (const std::string& folder : subfolders) {
    if (!folders_.contains(folder)) list(folder, stop);
  }
}

void FileList::forget(const std::string& path) {
  const auto folder = folders_.extract(path);
  if (!folder) return;
  stalePaths_.remove(path);
  size_ -= folder.mapped().entries.size();
  for (const Entry& entry : folder.mapped().entries) {
    if (entry.path.ends_with('/')) forget(entry.path.substr(0, entry.path.size() - 1));
  }
}

std::vector<std::pair<int, const FileList::Entry*>> FileList::best(
    const FuzzyQuery& query, size_t limit, const std::function<bool(const Entry&)>& wanted) const {
  // A heap, with the worst at its front.
  std::vector<std::pair<int, const Entry*>> found;
  const auto isBetter = [](const auto& left, const auto& right) {
    return left.first != right.first ? left.first > right.first
                                     : left.second->path < right.second->path;
  };
  for (const auto& [path, listing] : folders_) {
    for (const Entry& entry : listing.entries) {
      if (!query.mayMatch(entry.mask)) continue;
      const std::optional<int> score = query.score(entry.path);
      if (!score || (found.size() == limit && *score <= found.front().first) || !wanted(entry))
        continue;
      found.emplace_back(*score, &entry);
      std::ranges::push_heap(found, isBetter);
      if (found.size() <= limit) continue;
      std::ranges::pop_heap(found, isBetter);
      found.pop_back();
    }
  }
  return found;
}

}  // namespace lockstep::context
