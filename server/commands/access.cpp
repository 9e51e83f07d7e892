#include "server/commands/access.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/failure.hpp"
#include "sandbox/layout.hpp"
#include "server/edits/files.hpp"
#include "server/index/path_index.hpp"
#include "server/policy/shell.hpp"
#include "workspace/paths/git_config.hpp"
#include "workspace/paths/small_file.hpp"

namespace lockstep::commands {
namespace {

void addUnique(std::vector<std::string>& paths, const Path& path) {
  if (std::ranges::find(paths, path.native()) == paths.end()) paths.push_back(path);
}

class AccessResolver {
 public:
  explicit AccessResolver(const Services& services)
      : services_(services), roots_(services.files.roots()), settings_(services.settings.sandbox) {}

  Access resolve(const events::Permissions& asked) {
    for (const std::string& name : asked.read) addRead(locate(name));
    for (const std::string& name : asked.write) addWrite(locate(name));
    if (asked.git) addGit();

    events::Permissions& extra = access_.extra;
    extra.publish = asked.publish;
    extra.hostPorts = asked.hostPorts;
    if (settings_.network.all) return access_;
    extra.hostNetwork = asked.hostNetwork;
    for (const std::string& host : asked.hosts) {
      const std::vector<std::string>& allowed = settings_.network.hosts;
      if (std::ranges::find(allowed, host) == allowed.end()) addUnique(extra.hosts, host);
    }
    return access_;
  }

 private:
  Path locate(const std::string& name) const {
    if (name.empty() || name.find('\0') != std::string::npos) {
      throw Failure(Fault::invalidArguments, "A path in `permissions` is empty or holds a NUL.");
    }
    const bool inHome = name == "~" || name.starts_with("~/");
    Path real = workspace::realPath(inHome ? Path(services_.paths.home.native() + name.substr(1))
                                           : roots_.paths().front() / name);
    if (withinAny(real, services_.paths.ownFolders())) {
      throw Failure(Fault::denied, "Lockstep's own state and settings are never open to commands.");
    }
    if (withinAny(real, {"/proc", "/dev"})) {
      throw Failure(Fault::unsupported, "The host's /proc and /dev cannot be granted.");
    }
    return real;
  }

  bool isSensitive(const Path& path) const {
    const std::optional<workspace::RootedPath> rooted = roots_.locate(path);
    return services_.files.locator.sensitive().covers(rooted ? rooted->relative
                                                             : path.relative_path().native());
  }

  /// A sensitive path stays hidden inside a folder that the settings open.
  bool settingsOpen(const Path& path, const std::vector<Path>& opened) const {
    if (isSensitive(path)) return std::ranges::find(opened, path) != opened.end();
    return roots_.locate(path).has_value() || withinAny(path, opened);
  }

  void requirePresent(const Path& path) const {
    std::error_code error;
    if (roots_.locate(path) || std::filesystem::exists(path, error)) return;
    throw Failure(Fault::notFound,
                  fmt::format("{} does not exist, so it cannot be granted. To create it, ask for "
                              "the folder that it goes in.",
                              path.native()));
  }

  void addRead(const Path& path) {
    const sandbox::SystemFolders& system = sandbox::SystemFolders::get();
    if (settingsOpen(path, settings_.read) || settingsOpen(path, settings_.write) ||
        (system.contain(path) && !withinAny(path, system.secrets) &&
         !isWithin(path, services_.paths.home) && !isSensitive(path))) {
      return;
    }
    requirePresent(path);
    addUnique(access_.extra.read, path);
  }

  void addWrite(const Path& path) {
    if (workspace::ProtectedPaths::find(roots_).covers(path)) {
      access_.caution = fmt::format(
          "It asks to write {}, which can make your editor, shell or git run code later.",
          roots_.nameOf(path));
    } else if (settingsOpen(path, settings_.write)) {
      return;
    }
    requirePresent(path);
    addUnique(access_.extra.write, path);
  }

  void addGit() {
    access_.extra.git = true;
    // A stash or a switch that could write only part of the working tree would stop halfway.
    for (const Path& workTree : index::enclosingWorkTrees(roots_, services_.paths.home)) {
      if (withinAny(workTree, settings_.write)) continue;
      addUnique(access_.extra.write, workTree);
      access_.writesForGit.push_back(workTree);
    }
    for (const workspace::GitLayout& layout :
         workspace::ProtectedPaths::find(roots_).repositories) {
      // To git, a file that it cannot see has been deleted, and it would commit that.
      if (isWithin(services_.paths.home, layout.workTree)) addRead(layout.workTree);
      if (!belongsToWorkTree(layout)) addUnique(access_.extra.write, layout.commonDir);
    }
  }

  const Services& services_;
  const workspace::Roots& roots_;
  const config::SandboxSettings& settings_;
  Access access_;
};

/// `words` follow the program's name.
bool onlyReadsRepository(std::span<const std::string> words) {
  constexpr auto reading = std::to_array<std::string_view>(
      {"status",     "diff",      "log",          "show",         "blame",      "grep",
       "describe",   "shortlog",  "cat-file",     "ls-files",     "ls-tree",    "ls-remote",
       "rev-parse",  "rev-list",  "merge-base",   "check-ignore", "check-attr", "diff-index",
       "diff-files", "diff-tree", "for-each-ref", "show-ref",     "archive",    "version",
       "help",       "apply",     "clean",        "format-patch", "init",       "clone"});
  // With these, it depends on what follows.
  constexpr auto listing = std::to_array<std::string_view>(
      {"branch", "tag", "remote", "config", "reflog", "stash", "worktree", "submodule", "lfs"});
  constexpr auto listingWords = std::to_array<std::string_view>(
      {"list", "show", "status", "get", "get-url", "ls-files", "--list", "-l", "--get", "--get-all",
       "--get-regexp", "--show-current", "--contains", "--merged", "-a", "-r", "-v", "-vv"});
  while (!words.empty() && words.front().starts_with('-')) {
    const bool takesValue = (words.front() == "-C" || words.front() == "-c") && words.size() > 1;
    words = words.subspan(takesValue ? 2 : 1);
  }
  if (words.empty() || std::ranges::count(reading, words.front()) > 0) return true;
  if (std::ranges::count(listing, words.front()) == 0) return false;
  if (words.size() == 1) return words.front() != "stash";
  const bool getsSetting = words.front() == "config" && words.size() == 2;
  const bool annotates = words[1] == "-a" && words.front() != "branch";
  return getsSetting || (!annotates && std::ranges::count(listingWords, words[1]) > 0);
}

}  // namespace

GitUse gitUseOf(std::string_view command) {
  GitUse use = GitUse::none;
  for (const policy::SimpleCommand& simple : policy::parseShell(command).commands) {
    const auto program = std::ranges::find_if(simple.words, [](const std::string& word) {
      return word.find('=') == std::string::npos && !policy::runsItsArguments(word);
    });
    if (program == simple.words.end() || Path(*program).filename() != "git") continue;
    if (!onlyReadsRepository({program + 1, simple.words.end()})) return GitUse::writes;
    use = GitUse::reads;
  }
  return use;
}

Task<Access> resolveAccess(const Services& services, events::Permissions asked) {
  Access access = AccessResolver(services).resolve(asked);
  if (asked.save.empty()) co_return access;

  const std::vector<edits::UnsavedBuffer> unsaved = co_await services.files.unsaved.list();
  for (const std::string& name : asked.save) {
    const Path path = services.files.roots().resolve(name).absolute();
    for (const edits::UnsavedBuffer& buffer : unsaved) {
      if (isWithin(buffer.path.absolute(), path)) {
        addUnique(access.extra.save, buffer.path.absolute());
      }
    }
  }
  co_return access;
}

void requireUnmoved(const events::Permissions& permissions) {
  for (const std::vector<std::string>* paths : {&permissions.read, &permissions.write}) {
    for (const std::string& path : *paths) {
      if (workspace::realPath(path) == path) continue;
      throw Failure(Fault::denied, path + " has become a link since it was approved. Ask again.");
    }
  }
}

bool withinAny(const Path& path, const std::vector<Path>& folders) {
  return std::ranges::any_of(folders, [&](const Path& folder) { return isWithin(path, folder); });
}

bool belongsToWorkTree(const workspace::GitLayout& layout) {
  // A linked worktree is only found if it points back.
  if (isWithin(layout.commonDir, layout.workTree) || layout.gitDir != layout.commonDir) return true;
  const std::string config = workspace::readSmallFile(layout.gitDir / "config").value_or("");
  return std::ranges::any_of(workspace::parseGitConfig(config), [&](const auto& setting) {
    std::error_code error;
    return setting.key == "core.worktree" &&
           canonical(layout.gitDir / setting.value, error) == layout.workTree;
  });
}

std::vector<Path> gitDirectories(const workspace::ProtectedPaths& guarded) {
  std::vector<Path> folders;
  for (const workspace::GitLayout& layout : guarded.repositories) {
    // A linked worktree's own directory lies inside the common one.
    if (!withinAny(layout.commonDir, folders)) folders.push_back(layout.commonDir);
  }
  return folders;
}

}  // namespace lockstep::commands
