#include <fmt/format.h>

#include "base/async/sync.hpp"
#include "base/carried_folder.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "sandbox/backends.hpp"
#include "sandbox/bubblewrap_session.hpp"
#include "sandbox/bubblewrap_stage.hpp"
#include "sandbox/host.hpp"
#include "sandbox/landlock.hpp"
#include "sandbox/linux_calls.hpp"
#include "sandbox/seccomp.hpp"
#include "sandbox/supervised.hpp"

namespace lockstep::sandbox {
namespace {

/// What the probe learns, and every box uses.
struct BubblewrapSetup {
  Host host;
  Supervisor supervisor;
  Fd filter = compileFilter({});
  Fd noticeFilter = compileNoticeFilter();
  Fd abstractSocketRules = abstractSocketRuleset();
  bool canBindDescriptors = false;
  bool canSizeFolders = false;
  bool canShareNetwork = true;
};

/// The system's bubblewrap gets its security updates and AppArmor profile, so it is preferred to
/// the one that the packages carry.
std::string bubblewrapName(const Host& host) {
  const std::optional<Path>& folder = carriedFolder();
  if (!folder || findHostProgram("bwrap", host.untrusted)) return "bwrap";
  const Path carried = *folder / "bwrap";
  return findHostProgram(carried.native(), host.untrusted) ? carried.native() : "bwrap";
}

class BubblewrapBox final : public Box {
 public:
  BubblewrapBox(const BubblewrapSetup& setup, BoxOptions options)
      : setup_(setup), options_(std::move(options)), stage_(setup.host.storage / "stage") {}

  Task<std::unique_ptr<Process>> launch(const Policy& policy, Command command,
                                        std::stop_token stop) override {
    command.environment["HOME"] = setup_.host.home;
    command.environment["TMPDIR"] = "/tmp";
    if (setup_.canShareNetwork) co_await makeSession(stop);
    const MountPlan plan{
        policy,
        setup_.host,
        setup_.canBindDescriptors,
        MountPlan::regionsFor(policy, setup_.host, options_,
                              session_ ? session_->cacheRegions(policy) : std::vector<Region>()),
        temporaryFolder(),
        setup_.canSizeFolders ? options_.temporaryBytes : 0};
    Supervision supervision = isolation();
    if (policy.hostNetwork) {
      supervision.ruleset = setup_.abstractSocketRules.get();
    } else if (!session_) {
      supervision.wrapper.emplace_back("--unshare-net");
    }
    if (session_) {
      supervision.namespaces = session_->forCommand(policy.hostNetwork);
      std::unique_ptr<Process> staged = co_await launchFromStage(plan, supervision, command, stop);
      if (staged) co_return staged;
    }
    const Mounts mounts = mountAll(plan);
    mounts.addTo(supervision);
    co_return co_await setup_.supervisor.launch(supervision, std::move(command), std::move(stop));
  }

  Task<std::vector<Region>> regions(const Policy& policy, std::stop_token stop) override {
    if (setup_.canShareNetwork) co_await makeSession(std::move(stop));
    std::vector<Region> shown =
        MountPlan::regionsFor(policy, setup_.host, options_,
                              session_ ? session_->cacheRegions(policy) : std::vector<Region>());
    for (Region& region : shown) {
      if (session_ && region.kind == Region::Kind::replaced) {
        region.source = session_->reach(region.source);
      }
    }
    co_return shown;
  }

  std::vector<std::string> shell() const override { return findShell(setup_.host); }

  Task<Fd> openSocket(int family, std::stop_token stop) override {
    if (!setup_.canShareNetwork) co_return co_await Box::openSocket(family, std::move(stop));
    co_await makeSession(std::move(stop));
    co_return openSocketIn(session_->forSocket(), family);
  }

  Path temporaryFolder() const override {
    return session_ ? session_->temporary() : options_.temporary;
  }

  /// Freeing a full temporary folder takes a while.
  Task<> close() override {
    co_await async::offload([&] {
      stage_.abandon();
      session_.reset();
    });
  }

 private:
  /// For a process that only makes namespaces. Bubblewrap does it, because some systems let nothing
  /// else.
  Supervision holder() const {
    return {.wrapper = {requireHostProgram(bubblewrapName(setup_.host), setup_.host.untrusted),
                        "--unshare-user", "--die-with-parent"},
            .wrapperOwnsProcesses = true};
  }

  Supervision isolation() const {
    Supervision supervision = holder();
    supervision.wrapper.insert(supervision.wrapper.end(),
                               {"--unshare-pid", "--unshare-ipc", "--unshare-cgroup-try",
                                "--as-pid-1", "--cap-drop", "ALL"});
    supervision.filter = setup_.filter.get();
    supervision.noticeFilter = setup_.noticeFilter.get();
    return supervision;
  }

  /// Null if the command has not started, and needs mounts of its own.
  Task<std::unique_ptr<Process>> launchFromStage(const MountPlan& plan, Supervision supervision,
                                                 const Command& command, std::stop_token stop) {
    const async::Mutex::Guard guard = co_await staging_.lock(stop);
    Supervision builder = holder();
    builder.namespaces = supervision.namespaces;
    const bool ready = co_await stage_.prepare(plan, setup_.supervisor, std::move(builder), stop);
    if (!ready) co_return nullptr;
    for (const int joined : stage_.namespaces()) supervision.namespaces.push_back(joined);
    const Mounts mounts = mountRest(plan, stage_.folder());
    mounts.addTo(supervision);
    try {
      co_return co_await setup_.supervisor.launch(supervision, command, std::move(stop));
    } catch (const Failure& failure) {
      if (failure.fault() != Fault::sandboxUnavailable) throw;
    }
    stage_.abandon();
    co_return nullptr;
  }

  Task<> makeSession(std::stop_token stop) {
    const async::Mutex::Guard guard = co_await making_.lock(stop);
    if (session_) co_return;
    Supervision maker = holder();
    session_ = co_await SessionNamespaces::make(setup_.supervisor, std::move(maker), options_,
                                                setup_.canSizeFolders, std::move(stop));
  }

  const BubblewrapSetup& setup_;
  BoxOptions options_;
  async::Mutex making_;
  std::optional<SessionNamespaces> session_;
  async::Mutex staging_;
  MountStage stage_;
};

bool kernelSettingIs(const Path& name, std::string_view value) {
  try {
    return trim(readFileIfPresent("/proc/sys" / name).value_or("")) == value;
  } catch (const Failure&) {
    return false;
  }
}

std::string narrowestFix(const Path& program, std::string_view reason) {
  if (reason.find("mount proc") != std::string_view::npos) {
    return "Parts of /proc are masked here, as in a container, so bubblewrap may not mount "
           "another. "
           "Start the container with --security-opt systempaths=unconfined (Docker) or unmask=ALL "
           "(Podman), or use the landlock backend.";
  }
  if (kernelSettingIs("kernel/apparmor_restrict_unprivileged_userns", "1")) {
    return fmt::format(
        "AppArmor keeps user namespaces from bubblewrap. Allow them for it alone: put \"abi "
        "<abi/4.0>, profile bwrap {} flags=(unconfined) {{ userns, }}\" in /etc/apparmor.d/bwrap, "
        "then run: sudo apparmor_parser -r /etc/apparmor.d/bwrap",
        program.native());
  }
  if (kernelSettingIs("kernel/unprivileged_userns_clone", "0")) {
    return "Allow user namespaces: sudo sysctl kernel.unprivileged_userns_clone=1";
  }
  if (kernelSettingIs("user/max_user_namespaces", "0")) {
    return "Allow user namespaces: sudo sysctl user.max_user_namespaces=15000";
  }
  return "Bubblewrap needs unprivileged user namespaces. On Ubuntu 24.04, give it an AppArmor "
         "profile that allows \"userns\"; on WSL, use WSL 2. In a container, use the landlock "
         "backend, or set sandbox.backend to \"none\" if the container is your boundary.";
}

class Bubblewrap final : public Backend {
 public:
  explicit Bubblewrap(const Host& host)
      : setup_{.host = host, .supervisor = Supervisor(host.storage)} {
    // What a container gives a user that has no entry. The private home cannot stand there.
    if (host.home == "/") setup_.host.home = "/home/sandbox";
  }

  std::string name() const override { return "bubblewrap"; }

  Task<Probe> probe(const Policy& policy, const BoxOptions& options,
                    std::stop_token stop) override {
    Probe result;
    const std::optional<Path> program =
        findHostProgram(bubblewrapName(setup_.host), setup_.host.untrusted);
    if (!program) {
      result.reason = "bwrap is not on PATH (one inside the workspace does not count).";
      result.fix = "Install the bubblewrap package, as with: sudo apt install bubblewrap";
      co_return result;
    }
    const std::string usage = co_await usageOf(*program, stop);
    setup_.canBindDescriptors = usage.find("--ro-bind-fd") != std::string::npos;

    // A set-user-id bubblewrap makes namespaces that cannot be joined, but is otherwise sound.
    for (const bool share : {true, false}) {
      setup_.canShareNetwork = share;
      setup_.canSizeFolders = share && usage.find("--size") != std::string::npos;
      try {
        bool heard = true;
        if (!setup_.host.passedTrial) heard = co_await tryLaunch(*this, policy, options, stop);
        if (!heard) setup_.noticeFilter.reset();
        co_return working();
      } catch (const Cancelled&) {
        throw;
      } catch (const Failure& failure) {
        result.reason = failure.what();
      }
    }
    result.fix = narrowestFix(*program, result.reason);
    co_return result;
  }

  std::unique_ptr<Box> open(BoxOptions options) override {
    return std::make_unique<BubblewrapBox>(setup_, std::move(options));
  }

 private:
  static Task<std::string> usageOf(Path program, std::stop_token stop) {
    Command help;
    help.argv = {program, "--help"};
    const Captured usage = co_await runOnHost(help, std::chrono::seconds(10), std::move(stop));
    co_return usage.output;
  }

  Probe working() const {
    Probe result;
    result.available = true;
    result.boundsTemporary = setup_.canSizeFolders;
    result.passedTrial = setup_.canShareNetwork && setup_.noticeFilter;
    result.guarantees = {.writesConfined = true,
                         .homeHidden = true,
                         .secretsHidden = true,
                         .gitProtected = true,
                         .networkBlocked = true,
                         .buffersVisible = true,
                         .processesReaped = true,
                         .sharedLoopback = setup_.canShareNetwork,
                         .fileNotices = static_cast<bool>(setup_.noticeFilter)};
    if (!setup_.canShareNetwork) {
      result.reason = "Each command has its own loopback, so cannot reach a background server.";
    }
    if (!setup_.abstractSocketRules) {
      if (!result.reason.empty()) result.reason += ' ';
      result.reason += "Before Linux 6.12, `network: true` also opens the host's abstract sockets.";
    }
    return result;
  }

  BubblewrapSetup setup_;
};

}  // namespace

std::unique_ptr<Backend> makeBubblewrap(const Host& host) {
  return std::make_unique<Bubblewrap>(host);
}

}  // namespace lockstep::sandbox
