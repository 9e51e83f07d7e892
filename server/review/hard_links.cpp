#include "server/review/hard_links.hpp"

#include "base/failure.hpp"

namespace lockstep::review {

void HardLinks::noteLink(const std::string& source, const std::string& path) {
  if (const auto stamp = tree::Stamp::of(source)) names_[stamp->inode].insert({source, path});
}

std::vector<std::string> HardLinks::knownNames(const std::string& path, uint64_t inode) const {
  std::vector<std::string> others;
  const auto known = names_.find(inode);
  if (known == names_.end()) return others;
  for (const std::string& name : known->second) {
    const std::optional<tree::Stamp> now = tree::Stamp::of(name);
    if (name != path && now && now->inode == inode) others.push_back(name);
  }
  return others;
}

void HardLinks::search(const tree::Folder& folder, const std::string& path, Keeper& keeper) {
  constexpr size_t mostEntries = 500'000;
  for (const tree::Folder::Item& item : folder.list()) {
    if (++entriesSeen_ > mostEntries) return;
    const std::string below = tree::childPath(path, item.name);
    try {
      if (item.kind == tree::Kind::file) {
        const std::optional<tree::Stamp> stamp = folder.stamp(item.name);
        if (stamp && stamp->links > 1) names_[stamp->inode].insert(below);
      } else if (item.kind == tree::Kind::folder && item.name != ".git" &&
                 tree::depthOf(below) < tree::deepestFolder &&
                 keeper.scopeOf(below, true) >= Keeper::Scope::ignored) {
        if (const auto child = folder.child(item.name)) search(*child, below, keeper);
      }
    } catch (const Failure&) {
      continue;  // What cannot be read could not be kept either.
    }
  }
}

std::vector<std::string> HardLinks::otherNamesOf(const std::string& path, Keeper& keeper) {
  const std::optional<tree::Stamp> stamp = tree::Stamp::of(path);
  if (!stamp || stamp->kind() != tree::Kind::file || stamp->links < 2) return {};
  std::vector<std::string> others = knownNames(path, stamp->inode);
  if (searched_ || others.size() + 1 >= stamp->links) return others;
  searched_ = true;
  for (const Path& root : keeper.roots().paths()) {
    if (const auto folder = tree::Folder::open(root, "")) search(*folder, root.native(), keeper);
  }
  return knownNames(path, stamp->inode);
}

}  // namespace lockstep::review
