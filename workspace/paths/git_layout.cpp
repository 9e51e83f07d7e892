#include "workspace/paths/git_layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/paths/git_config.hpp"
#include "workspace/paths/small_file.hpp"

namespace lockstep::workspace {
namespace {

constexpr size_t maxIncludedConfigs = 100;
constexpr size_t maxConfigBytes = size_t{4} << 20;

bool isFolder(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

/// Nothing if links form a loop, since git cannot get there either.
std::optional<Path> tryRealPath(const Path& path) {
  try {
    return realPath(path);
  } catch (const Failure&) {
    return std::nullopt;
  }
}

/// The path that a one-line file such as `commondir` holds after `prefix`.
std::optional<Path> readPointer(const Path& file, std::string_view prefix = {}) {
  const std::optional<std::string> text = readSmallFile(file);
  if (!text || !text->starts_with(prefix)) return std::nullopt;
  return tryRealPath(file.parent_path() / trim(std::string_view(*text).substr(prefix.size())));
}

std::optional<GitLayout> layoutAt(const Path& workTree) {
  const Path dotGit = workTree / ".git";
  const std::optional<Path> gitDir =
      isFolder(dotGit) ? tryRealPath(dotGit) : readPointer(dotGit, "gitdir:");
  if (!gitDir || !readSmallFile(*gitDir / "HEAD")) return std::nullopt;
  const Path commonDir = readPointer(*gitDir / "commondir").value_or(*gitDir);
  if (!isFolder(commonDir / "objects") || !isFolder(commonDir / "refs")) return std::nullopt;
  if (commonDir != *gitDir && (gitDir->parent_path() != commonDir / "worktrees" ||
                               readPointer(*gitDir / "gitdir") != dotGit)) {
    return std::nullopt;
  }
  return GitLayout{.workTree = workTree, .gitDir = *gitDir, .commonDir = commonDir};
}

std::optional<Path> configuredPath(const std::string& value, const Path& base) {
  if (value.empty()) return std::nullopt;
  if (!value.starts_with("~/")) return tryRealPath(base / value);
  const std::optional<std::string> home = environmentVariable("HOME");
  return home ? tryRealPath(Path(*home) / value.substr(2)) : std::nullopt;
}

bool addOnce(std::vector<Path>& paths, const std::optional<Path>& path) {
  if (!path || std::find(paths.begin(), paths.end(), *path) != paths.end()) return false;
  paths.push_back(*path);
  return true;
}

/// To go on would leave unprotected whatever hooks the unread part names.
[[noreturn]] void refuseConfig(const Path& file, std::string_view excess) {
  throw Failure(Fault::tooLarge,
                fmt::format("Git's configuration passes {} at {}, so Lockstep cannot tell which "
                            "folders hold hooks. Trim it.",
                            excess, file.string()));
}

void readConfig(GitLayout& layout, const Path& file, bool conditional) {
  std::error_code missing;
  if (std::filesystem::file_size(file, missing) > maxConfigBytes && !missing) {
    refuseConfig(file, fmt::format("{} MiB", maxConfigBytes >> 20));
  }
  const std::string text = readSmallFile(file, LastLink::follow, maxConfigBytes).value_or("");
  for (const auto& [key, value] : parseGitConfig(text)) {
    if (key == "core.hookspath") {
      addOnce(layout.hookFolders, configuredPath(value, layout.workTree));
    } else if (key == "core.excludesfile" && !conditional) {
      layout.excludesFile = configuredPath(value, layout.workTree);
    } else if (key == "include.path" || key == "includeif.path") {
      const std::optional<Path> included = configuredPath(value, file.parent_path());
      if (!included || !addOnce(layout.includedConfigs, included)) continue;
      if (layout.includedConfigs.size() > maxIncludedConfigs) {
        refuseConfig(file, fmt::format("{} includes", maxIncludedConfigs));
      }
      readConfig(layout, *included, conditional || key == "includeif.path");
    }
  }
}

void readConfigs(GitLayout& layout) {
  const Path home = environmentVariable("HOME").value_or("/nonexistent");
  const Path userFolder =
      Path(environmentVariable("XDG_CONFIG_HOME").value_or(home / ".config")) / "git";
  layout.excludesFile = userFolder / "ignore";
  addOnce(layout.hookFolders, tryRealPath(layout.commonDir / "hooks"));

  readConfig(layout, environmentVariable("GIT_CONFIG_SYSTEM").value_or("/etc/gitconfig"), false);
  if (const std::optional<std::string> global = environmentVariable("GIT_CONFIG_GLOBAL")) {
    readConfig(layout, *global, false);
  } else {
    readConfig(layout, userFolder / "config", false);
    readConfig(layout, home / ".gitconfig", false);
  }
  readConfig(layout, layout.commonDir / "config", false);
  readConfig(layout, layout.gitDir / "config.worktree", false);
}

}  // namespace

std::optional<GitLayout> findGitLayout(const Path& folder) {
  for (Path at = folder;; at = at.parent_path()) {
    if (std::optional<GitLayout> layout = layoutAt(at)) {
      readConfigs(*layout);
      return layout;
    }
    if (!at.has_relative_path()) return std::nullopt;
  }
}

}  // namespace lockstep::workspace
