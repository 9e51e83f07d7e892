#include "server/via/root_map.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "protocol/lsp_types.hpp"
#include "workspace/paths/roots.hpp"

namespace lockstep::via {
namespace {

Path tidied(const Path& path) {
  const Path normal = path.lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

Path rebased(const Path& path, const Path& from, const Path& to) {
  return path == from ? to : to / path.lexically_relative(from);
}

/// Empty for a loop of links.
Path realOrEmpty(const Path& path) {
  try {
    return workspace::realPath(path);
  } catch (const Failure&) {
    return {};
  }
}

/// The far folder that a REMOTE starts from, if it is not absolute.
std::string anchorOf(const std::string& remote) {
  return remote == "~" || remote.starts_with("~/") ? "~" : ".";
}

/// The item whose folder is the deepest of those that hold the path.
template <typename Item, typename Folder>
const Item* deepestHolding(const std::vector<Item>& items, const Path& path, Folder folderOf) {
  const Item* best = nullptr;
  for (const Item& item : items) {
    const Path folder = std::invoke(folderOf, item);
    if (isWithin(path, folder) &&
        (best == nullptr || isWithin(folder, std::invoke(folderOf, *best))))
      best = &item;
  }
  return best;
}

}  // namespace

FolderPair FolderPair::parse(std::string_view text) {
  size_t equals = std::min({text.find("=/"), text.find("=~"), text.find("=.")});
  if (equals == std::string_view::npos) equals = text.find('=');
  if (!text.starts_with('/') || equals == std::string_view::npos || equals + 1 == text.size() ||
      text.find_first_of(std::string_view("\n\0", 2)) != std::string_view::npos) {
    throw Failure(Fault::invalidArguments,
                  fmt::format("--map takes LOCAL=REMOTE, where LOCAL is an absolute path, as in "
                              "/home/me/project=/srv/project. This one is \"{}\".",
                              firstLine(text, 200)));
  }
  return {tidied(text.substr(0, equals)), std::string(text.substr(equals + 1))};
}

void RootMap::protect(const edits::Locator& locator) {
  locator_.emplace(locator);
  rootsChanged();
}

void RootMap::rootsChanged() {
  std::vector<Path> folders;
  for (const Root& root : roots_) {
    if (!root.real.empty()) folders.push_back(root.real);
  }
  if (locator_) locator_->setRoots(folders);
}

bool RootMap::addRoot(const Path& local) {
  Root root{tidied(local), realOrEmpty(local)};
  if (pairs_.empty()) {
    root.wanted = root.local;
  } else if (const auto* pair = deepestHolding(pairs_, root.local, &FolderPair::local)) {
    root.wanted = rebased(root.local, pair->local, pair->remote);
  } else {
    const auto realOfPair = [](const FolderPair& one) { return realOrEmpty(one.local); };
    const auto* linked = deepestHolding(pairs_, root.real, realOfPair);
    if (linked == nullptr) return false;
    root.wanted = rebased(root.real, realOfPair(*linked), linked->remote);
  }
  root.mustExist = resolved_.empty();
  place(root);
  roots_.push_back(std::move(root));
  rootsChanged();
  return true;
}

void RootMap::removeRoot(const Path& local) {
  std::erase_if(roots_, [&](const Root& root) { return root.local == tidied(local); });
  rootsChanged();
}

void RootMap::place(Root& root) const {
  const std::string anchor = anchorOf(root.wanted);
  if (resolved_.contains(root.wanted)) {
    root.far = resolved_.at(root.wanted);
  } else if (root.wanted.starts_with('/')) {
    root.far = tidied(root.wanted);
  } else if (resolved_.contains(anchor)) {
    const std::string rest = anchor == "~" ? "." + root.wanted.substr(1) : root.wanted;
    root.far = tidied(resolved_.at(anchor) / rest);
  }
}

std::vector<std::string> RootMap::farFolders() const {
  std::vector<std::string> folders;
  for (const Root& root : roots_) {
    if (root.mustExist) folders.push_back(root.wanted);
  }
  // For the roots that are added while connected.
  for (const FolderPair& pair : pairs_) {
    std::string anchor = anchorOf(pair.remote);
    if (!pair.remote.starts_with('/') && std::ranges::count(folders, anchor) == 0)
      folders.push_back(std::move(anchor));
  }
  return folders;
}

void RootMap::setResolved(const std::vector<std::string>& folders, const std::vector<Path>& real) {
  for (size_t index = 0; index < folders.size(); ++index)
    resolved_[folders[index]] = tidied(real.at(index));
  for (Root& root : roots_) place(root);
}

std::vector<std::string> RootMap::farRootUris() const {
  std::vector<std::string> uris;
  for (const Root& root : roots_) {
    if (!root.far.empty()) uris.push_back(protocol::uriOfPath(root.far));
  }
  return uris;
}

Path RootMap::realPathOf(const std::string& localUri) {
  const std::optional<Path> path = protocol::pathOfUri(localUri);
  return path ? realOrEmpty(*path) : Path();
}

bool RootMap::holds(const Path& real) const {
  return deepestHolding(roots_, real, &Root::real) != nullptr &&
         !(locator_ && locator_->isSensitive(real, edits::Locator::Suspects::allowed));
}

std::optional<std::string> RootMap::toFar(const std::string& uri) const {
  if (const std::string* shared = sharedAs(uri)) return *shared;
  const Path real = realPathOf(uri);
  const Root* root = deepestHolding(roots_, real, &Root::real);
  if (root == nullptr || root->far.empty() || !holds(real)) return std::nullopt;
  return protocol::uriOfPath(rebased(real, root->real, root->far));
}

std::optional<std::string> RootMap::toLocal(const std::string& uri) const {
  if (const std::string* shared = sharedFrom(uri)) return *shared;
  const Path path = tidied(protocol::pathOfUri(uri).value_or(Path()));
  const Root* root = deepestHolding(roots_, path, &Root::far);
  if (root == nullptr) return std::nullopt;
  std::string local = protocol::uriOfPath(rebased(path, root->far, root->local));
  // Where the two sides share a disk, the far one can make a link to any file of this machine.
  if (!covers(local)) return std::nullopt;
  return local;
}

std::optional<std::string> RootMap::toOpen(const std::string& uri) const {
  std::optional<std::string> local = toLocal(uri);
  const bool closed = local && sharedFrom(uri) == nullptr;
  if (closed && locator_ && locator_->isSensitive(realPathOf(*local))) local.reset();
  return local;
}

std::optional<std::string> RootMap::share(const std::string& localUri) {
  unshare(localUri);
  std::optional<std::string> far = toFar(localUri);
  if (!far) return far;
  // A file that is open under two names is two documents there too.
  while (localByFar_.contains(*far)) far->insert(far->rfind('/'), "/.");
  farByLocal_[localUri] = *far;
  localByFar_[*far] = localUri;
  return far;
}

void RootMap::unshare(const std::string& localUri) {
  if (const auto shared = farByLocal_.extract(localUri)) localByFar_.erase(shared.mapped());
}

const std::string* RootMap::sharedAs(const std::string& localUri) const {
  const auto found = farByLocal_.find(localUri);
  return found == farByLocal_.end() ? nullptr : &found->second;
}

const std::string* RootMap::sharedFrom(const std::string& farUri) const {
  const auto found = localByFar_.find(farUri);
  return found == localByFar_.end() ? nullptr : &found->second;
}

}  // namespace lockstep::via
