#include "server/commands/launcher.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "sandbox/package_caches.hpp"
#include "sandbox/private_folder.hpp"
#include "server/commands/access.hpp"
#include "server/commands/container.hpp"
#include "server/commands/environment.hpp"
#include "server/commands/path_policy.hpp"
#include "server/commands/tool_home.hpp"
#include "server/index/index.hpp"

namespace lockstep::commands {

Task<> OpenBox::close() {
  if (!box) co_return;
  co_await box->close();
  co_await async::offload([&] { sandbox::removeTree(temporary); });
  box.reset();
}

Launcher::Launcher(const Services& services) : services_(services) {
  services_.files.unsaved.onEnd(
      [this](const Path& real, edits::BufferEnd end) { copies_.bufferEnded(real, end); });
}

Launcher::~Launcher() {
  services_.files.unsaved.onEnd([](const Path&, edits::BufferEnd) {});
}

Task<Status> Launcher::status(std::stop_token stop) {
  const async::Mutex::Guard guard = co_await probing_.lock(stop);
  if (std::exchange(outdated_, false) && choice_.backend) {
    formerBackends_.push_back(std::move(choice_.backend));
    gitHome_.reset();
  }
  try {
    if (!choice_.backend) co_await probe(std::move(stop));
  } catch (const Cancelled&) {
    throw;
  } catch (const std::exception& error) {
    choice_.status = {.backend = join(services_.settings.sandbox.backends, ", "),
                      .reason = error.what(),
                      .fix = "Check that the workspace and the state folder can be used."};
  }
  co_return choice_.status;
}

Task<Status> Launcher::require(std::stop_token stop) {
  services_.settings.requireValid();
  if (services_.files.roots().paths().empty()) {
    throw Failure(Fault::outsideWorkspace, "Commands need a workspace. Open a folder first.");
  }
  Status found = co_await status(std::move(stop));
  if (found.available) co_return found;
  throw Failure(Fault::sandboxUnavailable,
                fmt::format("No command can run, because there is no sandbox. {} The user can mend "
                            "that: {}",
                            found.reason, found.fix));
}

void Launcher::buildEnvironment() {
  const sandbox::Environment whole = sandbox::currentEnvironment();
  const EnvironmentRules rules{services_.settings.sandbox.passEnv, services_.keyVariables};
  environment_ = commandEnvironment(whole, rules, services_.redactor);
  secretVariables_ = droppedSecretNames(whole, environment_);
  environment_["PATH"] = toolchains_.searchPath;
}

void Launcher::filterEnvironment() {
  // Otherwise the probe is still to build it.
  if (!environment_.empty()) buildEnvironment();
}

void Launcher::survey(const sandbox::Environment& environment) {
  if (!folder_) folder_ = std::make_unique<RunFolder>(services_.paths.state);
  host_.storage = folder_->path();
  toolchains_ = sandbox::findToolchains(environment, host_);
  caches_ = sandbox::findPackageCaches(environment, host_);
}

Task<> Launcher::probe(std::stop_token stop) {
  const std::vector<Path>& roots = services_.files.roots().paths();
  if (std::error_code error; !roots.empty() && !is_directory(roots.front(), error)) {
    throw Failure(Fault::notFound,
                  fmt::format("The workspace {} does not exist.", roots.front().native()));
  }
  if (formerBackends_.empty()) {
    host_.home = services_.paths.home;
    host_.untrusted = services_.files.untrusted();
    const sandbox::Environment whole = sandbox::currentEnvironment();
    environment_.clear();
    co_await async::offload([&] { survey(whole); });
  }
  buildEnvironment();

  // Without the workspace's masks, which would have to wait for its first scan.
  const LaunchPlan plain = planOfDisk(services_, {}, {toolchains_, {}, {}});
  std::vector<Path> scratch;
  const auto optionsFor = [&](const std::string& backend) {
    sandbox::BoxOptions options = makeBoxFolders(privateHome(backend));
    scratch.push_back(options.temporary);
    return options;
  };
  choice_ = co_await chooseBackend(services_, host_, plain.policy, optionsFor, std::move(stop));
  skippedTrial_ = std::exchange(host_.passedTrial, false);
  std::ranges::for_each(scratch, sandbox::removeTree);
  const Json& chosen = services_.settings.values["sandbox"];
  boxKind_ = choice_.status.backend + chosen["docker"].dump() + chosen["limits"].dump();
}

Path Launcher::privateHome(const std::string& backend) const {
  const std::vector<Path>& roots = services_.files.roots().paths();
  // Backends lay the folder out differently, with mount points or with links.
  return services_.paths.workspaceState(roots.empty() ? Path() : roots.front()) / "home" / backend;
}

sandbox::BoxOptions Launcher::makeBoxFolders(const Path& home) {
  sandbox::BoxOptions options;
  options.home = home;
  options.temporary = host_.storage / fmt::format("tmp{}", ++boxesMade_);
  options.temporaryBytes =
      static_cast<uint64_t>(Limits::temporaryMb(services_.settings.sandbox.limits)) << 20;
  makePrivateFolders(options.home);
  makePrivateFolders(options.temporary);
  return options;
}

OpenBox Launcher::openBox(std::function<void(const std::string&)> progress,
                          const std::optional<std::string>& service) {
  if (!choice_.backend) {
    throw Failure(Fault::sandboxUnavailable,
                  "The sandbox's settings have just changed. Try again.");
  }
  const std::string& backend = choice_.status.backend;
  sandbox::BoxOptions options =
      makeBoxFolders(privateHome(service ? backend + "-" + *service : backend));
  options.caches = caches_;
  if (!choice_.status.unconfined()) writeToolSettings(host_.home, options.home);
  if (progress) options.progress = std::move(progress);
  return {choice_.backend->open(options), options.temporary, boxKind_};
}

NetworkWants Launcher::relayed(const events::Permissions& permissions) const {
  NetworkWants wants = NetworkWants::of(services_.settings, permissions);
  sandbox::Policy unused;
  if (choice_.status.guarantees.grantsLoopback) wants.moveLoopbackInto(unused);
  return wants;
}

void Launcher::requireSupported(const events::Permissions& permissions) const {
  if (relayed(permissions).empty() || choice_.status.guarantees.sharedLoopback) return;
  throw Failure(
      Fault::unsupported,
      fmt::format("The {} sandbox cannot hold a command to single hosts or ports here, so "
                  "it was not run. Use `network: true`, or no network.",
                  choice_.status.backend));
}

Task<LaunchPlan> Launcher::plan(LaunchRequest request, std::stop_token stop) {
  requireUnmoved(request.permissions);
  WorkspaceFacts around{toolchains_, {}, {}};
  if (!choice_.status.unconfined())
    around.sensitive = co_await services_.index.sensitivePaths(stop);
  keepHidden(around.sensitive);
  around.nestedGit = co_await services_.index.nestedGitPaths(stop);
  // A container's mounts are fixed, and hold only what the settings name.
  if (!usesContainer(choice_.status)) {
    around.enclosing = index::enclosingWorkTrees(services_.files.roots(), host_.home);
  }
  LaunchPlan plan = planOfDisk(services_, request, around);
  plan.privateHome = privateHome(choice_.status.backend);
  co_await learnGrantedSecrets(plan.policy, stop);
  plan.environment = environment_;
  plan.secretVariables = secretVariables_;
  plan.caches.reserve(caches_.size());
  for (const sandbox::PackageCache& cache : caches_) plan.caches.push_back(cache.target);
  if (choice_.status.guarantees.grantsLoopback) {
    NetworkWants::of(services_.settings, request.permissions).moveLoopbackInto(plan.policy);
  }
  plan.guarantees = guaranteesUnder(choice_.status.guarantees, plan.policy, host_.home);
  const auto opensProtected = [&](const Path& path) { return plan.guarded.covers(path); };
  if (request.permissions.git || std::ranges::any_of(plan.policy.write, opensProtected)) {
    plan.guarantees.gitProtected = false;
  }
  if (!plan.guarantees.secretsHidden) plan.masks.clear();
  if (request.unsaved != Unsaved::ignored) co_await addUnsaved(plan, request.unsaved);
  plan.guarantees.buffersVisible = plan.showsBuffers;
  co_await prepareGit(plan, request.permissions.git, std::move(stop));
  if (choice_.status.guarantees.buffersVisible) addStandIns(plan);
  co_return plan;
}

/// Those in the workspace are known already.
Task<> Launcher::learnGrantedSecrets(const sandbox::Policy& policy, std::stop_token stop) {
  std::vector<Path> granted = policy.read;
  granted.insert(granted.end(), policy.write.begin(), policy.write.end());
  std::erase_if(granted, [&](const Path& path) {
    return withinAny(path, policy.roots) ||
           !services_.files.locator.sensitive().covers(path.relative_path().native());
  });
  if (!granted.empty())
    co_await services_.index.learnSecretsOf(std::move(granted), std::move(stop));
}

void Launcher::addStandIns(LaunchPlan& plan) {
  const Path folder = host_.storage / "stand-ins";
  for (const index::SensitivePath& mask : plan.masks) {
    if (mask.folder) continue;
    plan.policy.standIns[mask.path] = standIns_.fileFor(mask.path, mask.standIn, folder);
  }
  if (!plan.masks.empty()) plan.openedMasks = standIns_.watch();
  // A command that may write the configuration must have the real one.
  if (!plan.guarantees.gitProtected) return;
  for (const workspace::GitLayout& layout : plan.guarded.repositories) {
    const Path config = layout.commonDir / "config";
    if (const std::optional<std::string> shown = gitConfigWithoutCredentials(config)) {
      plan.policy.overlays.push_back({standIns_.fileFor(config, *shown, folder), config});
    }
  }
}

void Launcher::keepHidden(std::vector<index::SensitivePath>& sensitive) {
  std::set<Path> unlisted = linkedSecrets_;
  for (const index::SensitivePath& secret : sensitive) {
    unlisted.erase(secret.path);
    const std::optional<workspace::RootedPath> rooted = services_.files.roots().locate(secret.path);
    if (rooted && !secret.folder && !services_.files.locator.sensitive().covers(rooted->relative)) {
      linkedSecrets_.insert(secret.path);
    }
  }
  for (const Path& path : unlisted) {
    struct stat status{};
    if (::lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
        workspace::realPath(path) == path) {
      sensitive.push_back({path, false, status.st_ino});
    } else {
      linkedSecrets_.erase(path);
    }
  }
}

Task<> Launcher::addUnsaved(LaunchPlan& plan, Unsaved treatment) {
  plan.showsBuffers = treatment == Unsaved::shown && plan.guarantees.buffersVisible;
  std::vector<edits::UnsavedBuffer> buffers = co_await services_.files.unsaved.list();
  std::vector<edits::UnsavedBuffer> shown;
  for (edits::UnsavedBuffer& buffer : buffers) {
    const Path real = buffer.path.absolute();
    plan.unsaved.push_back(real);
    if (plan.showsBuffers && buffer.onDisk &&
        !services_.files.locator.sensitive().covers(buffer.path.relative)) {
      plan.buffers.push_back({real, buffer.content.sharedBytes()});
      shown.push_back(std::move(buffer));
    } else {
      plan.seenOnDisk.push_back(real);
      // Each newly typed-in file would cost the session its container.
      if (buffer.onDisk && !usesContainer(choice_.status))
        plan.policy.protectedPaths.push_back(real);
    }
  }
  plan.copies = co_await copies_.show(std::move(shown), host_.storage / "buffers");
  for (const std::shared_ptr<BufferCopy>& copy : plan.copies) {
    plan.policy.overlays.push_back({copy->file, copy->path.absolute(), true});
  }
}

Task<> Launcher::prepareGit(LaunchPlan& plan, bool refresh, std::stop_token stop) {
  for (const workspace::GitLayout& layout : plan.guarded.repositories) {
    // The root is a mount point, where git would stop looking.
    if (!withinAny(layout.workTree, plan.policy.roots)) {
      plan.environment["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1";
    }
    // Even `git status` has LFS store a touched file, which it cannot do in the git directory.
    if (std::error_code error;
        plan.guarantees.gitProtected && exists(layout.commonDir / "lfs", error)) {
      const bool hasTmp = choice_.status.guarantees.buffersVisible || usesContainer(choice_.status);
      plan.environment["GIT_CONFIG_COUNT"] = "1";
      plan.environment["GIT_CONFIG_KEY_0"] = "lfs.storage";
      plan.environment["GIT_CONFIG_VALUE_0"] =
          (hasTmp ? Path("/tmp") : plan.privateHome) / ".git-lfs";
    }
  }
  if (choice_.status.unconfined()) co_return;
  GitHome wanted;
  if (gitHome_ && !refresh) {
    wanted.config = gitHome_->config;
  } else {
    wanted.config = co_await readUserGitConfig(host_, plan.policy.roots.front(), std::move(stop));
  }
  wanted.ignore = gitIgnoreFor(plan.guarded, plan.policy.hidden);
  if (refresh || gitHome_ != wanted) wanted.write(privateHome(choice_.status.backend));
  gitHome_ = std::move(wanted);
}

Task<> Launcher::shutdown() {
  const async::Mutex::Guard guard = co_await probing_.lock();
  copies_.discardAll();
  choice_ = {};
  formerBackends_.clear();
  if (!folder_) co_return;
  co_await async::offload([&] {
    standIns_ = {};
    folder_.reset();
  });
}

}  // namespace lockstep::commands
