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
  if (root.wanted.starts_with('/')) root.far = tidied(root.wanted);
  roots_.push_back(std::move(root));
  return true;
}

void RootMap::removeRoot(const Path& local) {
  std::erase_if(roots_, [&](const Root& root) { return root.local == tidied(local); });
}

std::vector<std::string> RootMap::farFolders() const {
  std::vector<std::string> folders(roots_.size());
  std::ranges::transform(roots_, folders.begin(), &Root::wanted);
  return folders;
}

void RootMap::setResolved(const std::vector<std::string>& folders, const std::vector<Path>& real) {
  for (Root& root : roots_) {
    const auto asked = std::ranges::find(folders, root.wanted);
    if (asked != folders.end())
      root.far = tidied(real.at(static_cast<size_t>(asked - folders.begin())));
  }
}

std::vector<std::string> RootMap::farRootUris() const {
  std::vector<std::string> uris;
  for (const Root& root : roots_) {
    if (!root.far.empty()) uris.push_back(protocol::uriOfPath(root.far));
  }
  return uris;
}

std::optional<Path> RootMap::locate(const std::string& localUri) const {
  const std::optional<Path> path = protocol::pathOfUri(localUri);
  if (!path) return std::nullopt;
  const Path real = realOrEmpty(*path);
  const Root* root = deepestHolding(roots_, real, &Root::real);
  if (root == nullptr || root->far.empty()) return std::nullopt;
  return rebased(real, root->real, root->far);
}

std::optional<std::string> RootMap::toFar(const std::string& uri) const {
  if (const std::string* shared = sharedAs(uri)) return *shared;
  const std::optional<Path> path = locate(uri);
  return path ? std::optional(protocol::uriOfPath(*path)) : std::nullopt;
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
