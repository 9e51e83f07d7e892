#include "workspace/scan/ignore.hpp"

#include <algorithm>
#include <vector>

#include "base/text.hpp"
#include "workspace/disk/content.hpp"
#include "workspace/paths/git_layout.hpp"
#include "workspace/paths/glob.hpp"
#include "workspace/paths/small_file.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::workspace {

/// The rules of one file.
struct IgnoreRules::Layer {
  struct Rule {
    Glob glob;
    bool negated = false;
  };

  /// The last line first, since it decides.
  std::vector<Rule> rules;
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
    for (const Layer::Rule& rule : layer->rules) {
      if ((isFolder || !rule.glob.foldersOnly()) && rule.glob.matches(relative)) {
        return !rule.negated;
      }
    }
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
  Layer layer{.baseLength = folder_.size(), .outer = innermost_};
  for (std::string_view line : splitLines(withoutBom(*text))) {
    line = withoutEnding(line);
    while (line.ends_with(' ') && !line.ends_with("\\ ")) line.remove_suffix(1);
    if (line.empty() || line.starts_with('#')) continue;
    const bool negated = line.starts_with('!');
    layer.rules.push_back({Glob(line.substr(negated ? 1 : 0)), negated});
  }
  if (layer.rules.empty()) return;
  std::reverse(layer.rules.begin(), layer.rules.end());
  innermost_ = std::make_shared<const Layer>(std::move(layer));
}

void IgnoreRules::loadFolder() {
  load(readSmallFile(folder_ + ".gitignore", LastLink::keep));
  load(readSmallFile(folder_ + ".ignore", LastLink::keep));
}

}  // namespace lockstep::workspace
