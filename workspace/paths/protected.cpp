#include "workspace/paths/protected.hpp"

#include <algorithm>
#include <array>

#include "base/carried_folder.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"

namespace lockstep::workspace {
namespace {

constexpr std::array<std::string_view, 6> protectedSettings = {
    ".lockstep", ".vscode", ".nvim.lua", ".exrc", ".dir-locals.el", ".envrc"};

void listPath(std::vector<Path>& paths, const Path& path) {
  if (std::find(paths.begin(), paths.end(), path) == paths.end()) paths.push_back(path);
}

void listWithTarget(std::vector<Path>& paths, const Path& path) {
  listPath(paths, path);
  // Most are missing, and their root is a real path already.
  std::error_code error;
  if (symlink_status(path, error).type() == std::filesystem::file_type::not_found) return;
  try {
    listPath(paths, realPath(path));
  } catch (const Failure&) {
    return;  // A loop of links has no target to protect.
  }
}

}  // namespace

ProtectedPaths ProtectedPaths::find(const Roots& roots) {
  ProtectedPaths found;
  for (const Path& root : roots.paths()) {
    for (const std::string_view name : protectedSettings) {
      listWithTarget(found.settings, root / name);
    }
    // As after `npm install` in the project. Libraries are loaded from there on first use.
    if (const std::optional<Path>& carried = carriedFolder(); carried && isWithin(*carried, root)) {
      listPath(found.settings, *carried);
    }
    listWithTarget(found.git, root / ".git");
    std::optional<GitLayout> layout = findGitLayout(root);
    if (!layout) continue;
    const auto same = [&](const GitLayout& other) { return other.workTree == layout->workTree; };
    if (std::any_of(found.repositories.begin(), found.repositories.end(), same)) continue;
    listPath(found.git, layout->commonDir);
    listPath(found.git, layout->gitDir);
    for (const Path& folder : layout->hookFolders) listPath(found.git, folder);
    for (const Path& file : layout->includedConfigs) listPath(found.git, file);
    found.repositories.push_back(std::move(*layout));
  }
  return found;
}

bool ProtectedPaths::covers(const Path& real) const {
  const std::string lower = asciiLower(real.native());
  if (lower.ends_with("/.git") || lower.find("/.git/") != std::string::npos) return true;
  const Path lowerPath = lower;
  const auto holds = [&](const Path& path) {
    return isWithin(lowerPath, asciiLower(path.native()));
  };
  return std::any_of(git.begin(), git.end(), holds) ||
         std::any_of(settings.begin(), settings.end(), holds);
}

}  // namespace lockstep::workspace
