#include "server/drafts/ignored.hpp"

#include "workspace/disk/content.hpp"

namespace lockstep::drafts {

const checkpoints::Baseline::Node& Ignored::folder(std::string_view path) {
  if (const auto known = folders_.find(path); known != folders_.end()) return known->second;
  checkpoints::Baseline::Node node;
  if (path.empty()) {
    node.rules = workspace::IgnoreRules::forRoot(root_);
  } else {
    node.ignored = byRules(path, true);
    if (!node.ignored)
      node.rules = folder(tree::parentPath(path)).rules.enter(tree::baseName(path));
  }
  return folders_.emplace(path, std::move(node)).first->second;
}

bool Ignored::byRules(std::string_view path, bool isFolder) {
  const checkpoints::Baseline::Node& parent = folder(tree::parentPath(path));
  return parent.ignored || parent.rules.ignores(tree::baseName(path), isFolder);
}

bool Ignored::orPassing(std::string_view path, bool isFolder) {
  const std::string_view name = tree::baseName(path);
  return workspace::isStagingName(name) || folder(tree::parentPath(path)).leavesOut(name, isFolder);
}

}  // namespace lockstep::drafts
