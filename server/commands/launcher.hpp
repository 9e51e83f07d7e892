#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <utility>

#include "base/async/sync.hpp"
#include "sandbox/backend.hpp"
#include "sandbox/toolchains.hpp"
#include "server/commands/backend_choice.hpp"
#include "server/commands/buffer_copies.hpp"
#include "server/commands/git_home.hpp"
#include "server/commands/launch_plan.hpp"
#include "server/commands/network_grant.hpp"
#include "server/commands/run_folder.hpp"

namespace lockstep::commands {

/// A box and the temporary folder that goes with it.
struct OpenBox {
  std::unique_ptr<sandbox::Box> box;
  Path temporary;
  /// `Launcher::boxKind` when it was opened.
  std::string kind;

  Task<> close();
};

/// Turns the project's settings and state into sandboxes and policies, for `run_command`, services
/// and `lockstep exec` alike. It does nothing until it is first used.
class Launcher {
 public:
  explicit Launcher(const Services& services);
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  ~Launcher();

  const Services& services() const { return services_; }

  /// Probes, unless a probe has succeeded.
  Task<Status> status(std::stop_token stop);
  /// The same, but throws `sandboxUnavailable`, or `denied` while the settings are broken.
  Task<Status> require(std::stop_token stop);

  /// Spares the next probe its trial launch, which another process has passed on this machine.
  void skipTrial() { host_.passedTrial = true; }
  /// If the trial was skipped, the next command makes it, and so may get another backend.
  void noteFailedLaunch() { outdated_ = outdated_ || skippedTrial_; }
  /// For new settings. What is running keeps the sandbox that it started in.
  void probeAgain() { outdated_ = true; }
  /// Drops from the commands' environment what has become a provider's key.
  void filterEnvironment();
  /// Differs once the settings call for another backend, container or limits.
  const std::string& boxKind() const { return boxKind_; }

  /// These need `require` to have returned. A `service` gets a home apart from the commands' one.
  OpenBox openBox(std::function<void(const std::string&)> progress,
                  const std::optional<std::string>& service = {});
  Task<LaunchPlan> plan(LaunchRequest request, std::stop_token stop);

  /// Throws `unsupported` for what the backend in force cannot grant without granting more.
  void requireSupported(const events::Permissions& permissions) const;

  /// The hosts and ports that take a proxy or a relay, since the backend cannot open them itself.
  NetworkWants relayed(const events::Permissions& permissions) const;

  HostPortRelays& hostPortRelays() { return hostPortRelays_; }

  const Limits& limits() const { return choice_.status.limits; }

  /// Brings the plans' `openedMasks` up to date.
  void noteOpenedMasks() { standIns_.catchUp(); }
  /// Gives what it made of the unsaved buffers that it was shown.
  Task<std::vector<ChangedCopy>> commandEnded(LaunchPlan& plan) {
    return copies_.commandEnded(std::exchange(plan.copies, {}));
  }
  /// After every box has been closed.
  Task<> shutdown();

 private:
  Task<> probe(std::stop_token stop);
  void survey(const sandbox::Environment& environment);
  void buildEnvironment();
  Path privateHome(const std::string& backend) const;
  sandbox::BoxOptions makeBoxFolders(const Path& home);
  void keepHidden(std::vector<index::SensitivePath>& sensitive);
  void addStandIns(LaunchPlan& plan);
  Task<> learnGrantedSecrets(const sandbox::Policy& policy, std::stop_token stop);
  Task<> addUnsaved(LaunchPlan& plan, Unsaved treatment);
  Task<> prepareGit(LaunchPlan& plan, bool refresh, std::stop_token stop);

  Services services_;
  async::Mutex probing_;
  std::unique_ptr<RunFolder> folder_;
  sandbox::Host host_;
  sandbox::Toolchains toolchains_;
  sandbox::Environment environment_;
  std::vector<std::string> secretVariables_;
  Choice choice_;
  std::string boxKind_;
  bool outdated_ = false;
  bool skippedTrial_ = false;
  /// Boxes that were opened under earlier settings still use these.
  std::vector<std::unique_ptr<sandbox::Backend>> formerBackends_;
  std::vector<sandbox::PackageCache> caches_;
  BufferCopies copies_;
  StandIns standIns_;
  HostPortRelays hostPortRelays_;
  /// Hidden only because a link such as `.env` led to them, which a command can remove.
  std::set<Path> linkedSecrets_;
  /// As last written.
  std::optional<GitHome> gitHome_;
  size_t boxesMade_ = 0;
};

}  // namespace lockstep::commands
