#include "workspace/scan/ignore.hpp"

#include "workspace/disk/content.hpp"
#include "workspace/paths/git_layout.hpp"
#include "workspace/paths/small_file.hpp"
#include "workspace/scan/ignore_file.hpp"

namespace lockstep::workspace {

struct IgnoreRules::Layer {
  IgnoreFile file;
  /// The length of the path of the folder that the patterns start from.
  size_t baseLength = 0;
  std::shared_ptr<const Layer> outer;
};

IgnoreRules IgnoreRules::forRoot(const Path& root) {
  const std::optional<GitLayout> git = findGitLayout(root);
  const Path top = git ? git->workTree : root;
  IgnoreRules rules;
  rules.folder_ = (top / "").string();
  if (git) {
    if (git->excludesFile) rules.load(readSmallFile(*git->excludesFile));
    rules.load(readSmallFile(git->commonDir / "info" / "exclude"));
  }
  rules.loadFolder();
  if (top == root) return rules;
  for (const Path& name : root.lexically_relative(top)) {
    // A root that the repository around it ignores, as one for dotfiles does, is not part of it.
    if (rules.ignores(name.native(), true)) {
      rules.folder_ = (root / "").string();
      rules.innermost_.reset();
      rules.loadFolder();
      break;
    }
    rules = rules.enter(name.native());
  }
  return rules;
}

IgnoreRules IgnoreRules::enter(std::string_view name) const {
  IgnoreRules inner = enterPlain(name);
  inner.loadFolder();
  return inner;
}

IgnoreRules IgnoreRules::enterPlain(std::string_view name) const {
  IgnoreRules inner = *this;
  inner.folder_.append(name).push_back('/');
  return inner;
}

bool IgnoreRules::ignores(std::string_view name, bool isFolder) const {
  if (name == ".git" || isStagingName(name)) return true;
  if (!innermost_) return false;
  const std::string path = std::string(folder_).append(name);
  for (const Layer* layer = innermost_.get(); layer != nullptr; layer = layer->outer.get()) {
    const std::string_view relative = std::string_view(path).substr(layer->baseLength);
    if (const std::optional<bool> ignored = layer->file.ignores(relative, isFolder))
      return *ignored;
  }
  return false;
}

bool IgnoreRules::ignoresPath(std::string_view relative, bool isFolder) const {
  const size_t slash = relative.find('/');
  if (slash == std::string_view::npos) return ignores(relative, isFolder);
  const std::string_view name = relative.substr(0, slash);
  return ignores(name, true) || enter(name).ignoresPath(relative.substr(slash + 1), isFolder);
}

bool IgnoreRules::isIgnoreFile(std::string_view name) {
  return name == ".gitignore" || name == ".ignore";
}

void IgnoreRules::load(const std::optional<std::string>& text) {
  if (!text) return;
  Layer layer{.file = IgnoreFile(*text), .baseLength = folder_.size(), .outer = innermost_};
  if (!layer.file.empty()) innermost_ = std::make_shared<const Layer>(std::move(layer));
}

void IgnoreRules::loadFolder() {
  load(readSmallFile(folder_ + ".gitignore", LastLink::keep));
  load(readSmallFile(folder_ + ".ignore", LastLink::keep));
}

}  // namespace lockstep::workspace
