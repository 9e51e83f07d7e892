#include "server/commands/path_policy.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "base/failure.hpp"
#include "server/commands/access.hpp"
#include "server/edits/files.hpp"
#include "server/index/secret_files.hpp"
#include "workspace/git/index.hpp"
#include "workspace/paths/git_layout.hpp"
#include "workspace/paths/small_file.hpp"

namespace lockstep::commands {
namespace {

/// Only such a path can be mounted, or mounted over. A link's target is listed separately.
bool isPresent(const Path& path) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0 && !S_ISLNK(status.st_mode);
}

bool isListed(const Path& path, const std::vector<Path>& paths) {
  return std::ranges::find(paths, path) != paths.end();
}

/// For a file at the top of a working tree. Being listed is not enough: a command can edit the
/// index.
bool gitHoldsContentOf(const Path& file) {
  if (!isPresent(file.parent_path() / ".git")) return false;
  const std::optional<workspace::GitLayout> layout = workspace::findGitLayout(file.parent_path());
  if (!layout || layout->workTree != file.parent_path()) return false;
  const std::optional<git::Index> index = git::Index::read(layout->gitDir);
  const std::optional<git::ObjectId> id = index ? index->staged(file.filename()) : std::nullopt;
  const std::optional<std::string> bytes = workspace::readSmallFile(file);
  return id && bytes && git::isIdOf(*id, *bytes);
}

bool isSuspectFile(const std::filesystem::directory_entry& entry) {
  std::error_code error;
  const Path& path = entry.path();
  return workspace::SensitivePaths::isSuspect(path.native()) && !entry.is_directory(error) &&
         !index::SecretFiles::judge(path, workspace::readSmallFile(path).value_or("?")).harmless;
}

class PathPolicy {
 public:
  PathPolicy(const Services& services, const LaunchRequest& request, const WorkspaceFacts& around)
      : services_(services), request_(request), around_(around), policy_(plan_.policy) {}

  LaunchPlan build() && {
    const config::SandboxSettings& settings = services_.settings.sandbox;
    policy_.roots = services_.files.roots().paths();
    policy_.rootAliases = services_.files.locator.rootAliases();
    policy_.rootsWritable = request_.workspaceWritable;
    policy_.toolchains = around_.toolchains.folders;
    policy_.hostNetwork = settings.network.all || request_.permissions.hostNetwork;
    policy_.hiddenFilesFail = request_.permissions.git;
    grant(policy_.read, settings.read, request_.permissions.read);
    grant(policy_.write, request_.workspaceWritable ? settings.write : std::vector<Path>(),
          request_.permissions.write);

    hideSecrets();
    policy_.read.insert(policy_.read.end(), around_.enclosing.begin(), around_.enclosing.end());
    protect();
    return std::move(plan_);
  }

 private:
  void grant(std::vector<Path>& into, const std::vector<Path>& bySettings,
             const std::vector<std::string>& byApproval) const {
    for (const Path& path : bySettings) {
      std::error_code error;
      const Path real = std::filesystem::canonical(path, error);
      // Below a folder that commands write, a link could be theirs, so it may not lead out.
      const auto escapes = [&](const Path& open) {
        return path != open && isWithin(path, open) && !isWithin(real, open);
      };
      if (!error && std::ranges::none_of(policy_.roots, escapes) &&
          std::ranges::none_of(services_.settings.sandbox.write, escapes)) {
        into.push_back(real);
      }
    }
    for (const std::string& path : byApproval) {
      if (isPresent(path)) into.emplace_back(path);
    }
  }

  /// Otherwise renaming a folder would take the path out from under its rule for later commands.
  void anchorFoldersAbove(const Path& path) {
    const auto below = [](const Path& folder, const std::vector<Path>& tops) {
      return withinAny(folder, tops) && !isListed(folder, tops);
    };
    for (Path folder = path.parent_path();
         below(folder, policy_.roots) || below(folder, around_.enclosing);
         folder = folder.parent_path()) {
      policy_.anchored.push_back(folder);
    }
  }

  /// Only a grant of that very path lifts a mask. Returns whether it is hidden.
  bool hide(const Path& path) {
    if (isListed(path, policy_.write) || !isPresent(path)) return false;
    const bool lifted = isListed(path, policy_.read);
    (lifted ? policy_.protectedPaths : policy_.hidden).push_back(path);
    return !lifted;
  }

  void hideSecrets() {
    for (const index::SensitivePath& secret : around_.sensitive) {
      if (!hide(secret.path)) continue;
      plan_.masks.push_back(secret);
      if (!isSensitiveByName(services_, secret.path)) anchorFoldersAbove(secret.path);
    }
    for (const Path& path : around_.toolchains.credentials) hide(path);
    for (const Path& path : services_.paths.ownFolders()) {
      if (!isPresent(path)) continue;
      policy_.hidden.push_back(path);
      anchorFoldersAbove(path);
    }
    // Folders outside the workspace are not indexed, but ~/.ssh and its like lie at the top of one.
    for (const std::vector<Path>* granted : {&policy_.read, &policy_.write}) {
      for (const Path& folder : *granted) {
        hideSecretsIn(folder);
        if (isWithin(services_.paths.home, folder)) hideSecretsIn(services_.paths.home);
      }
    }
  }

  void hideSecretsIn(const Path& folder) {
    const workspace::SensitivePaths& sensitive = services_.files.locator.sensitive();
    if (withinAny(folder, policy_.roots) || withinAny(folder, around_.enclosing) ||
        sensitive.isCertain(folder.filename().native())) {
      return;
    }
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
      const std::string name = entry.path().filename();
      if (!sensitive.isCertain(name) && !isSuspectFile(entry)) continue;
      if (!request_.permissions.git || !gitHoldsContentOf(entry.path())) hide(entry.path());
    }
  }

  void protect() {
    plan_.guarded = workspace::ProtectedPaths::find(services_.files.roots());
    // The user may open the whole repository some other day.
    if (!around_.enclosing.empty() && !policy_.write.empty()) {
      const std::vector<Path> above =
          workspace::ProtectedPaths::find(workspace::Roots(around_.enclosing)).settings;
      plan_.guarded.settings.insert(plan_.guarded.settings.end(), above.begin(), above.end());
      for (const Path& workTree : around_.enclosing) plan_.guarded.git.push_back(workTree / ".git");
    }
    plan_.gitFolders = gitDirectories(plan_.guarded);
    for (const Path& nested : around_.nestedGit) {
      std::error_code error;
      if (isPresent(nested) && is_directory(nested, error)) plan_.gitFolders.push_back(nested);
    }
    const bool git = request_.permissions.git;
    const auto guard = [&](const Path& path) {
      // A grant for a folder around a protected path was not a question about that path.
      const auto lifts = [&](const Path& open) {
        return isWithin(path, open) && plan_.guarded.covers(open);
      };
      if (!isPresent(path) || std::ranges::any_of(policy_.write, lifts)) return;
      if (!git || !withinAny(path, plan_.gitFolders)) {
        policy_.protectedPaths.push_back(path);
      } else if (isListed(path, plan_.gitFolders)) {
        policy_.anchored.push_back(path);
      }
      // A nested repository is found wherever it moves.
      if (path.filename() != ".git" && !withinAny(path, plan_.gitFolders)) anchorFoldersAbove(path);
    };
    std::ranges::for_each(plan_.guarded.settings, guard);
    std::ranges::for_each(plan_.guarded.git, guard);
    std::ranges::for_each(around_.nestedGit, guard);

    for (const workspace::GitLayout& layout : plan_.guarded.repositories) {
      if (!belongsToWorkTree(layout)) continue;
      // A repository of the whole home folder holds what the sandbox is there to hide.
      const bool holdsHome = isWithin(services_.paths.home, layout.workTree);
      if (git) policy_.write.push_back(layout.commonDir);
      if (git || holdsHome) continue;
      policy_.read.push_back(layout.commonDir);
      // The file that leads there from a linked worktree or a submodule may lie above the root.
      if (isPresent(layout.workTree / ".git")) policy_.read.push_back(layout.workTree / ".git");
    }
  }

  const Services& services_;
  const LaunchRequest& request_;
  const WorkspaceFacts& around_;
  LaunchPlan plan_;
  sandbox::Policy& policy_;
};

}  // namespace

bool isSensitiveByName(const Services& services, const Path& path) {
  // Under a made-up folder, so that a pattern for one place in the tree does not match.
  const std::string moved = "moved/" + path.filename().native();
  return services.files.locator.sensitive().isCertain(moved) ||
         workspace::SensitivePaths::isSuspect(moved);
}

LaunchPlan planOfDisk(const Services& services, const LaunchRequest& request,
                      const WorkspaceFacts& around) {
  return PathPolicy(services, request, around).build();
}

}  // namespace lockstep::commands
