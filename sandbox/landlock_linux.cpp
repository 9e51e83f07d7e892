#include <fcntl.h>
#include <fmt/format.h>
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include "base/failure.hpp"
#include "sandbox/backends.hpp"
#include "sandbox/landlock.hpp"
#include "sandbox/layout.hpp"
#include "sandbox/seccomp.hpp"
#include "sandbox/supervised.hpp"

namespace lockstep::sandbox {
namespace {

// Spelled out, since the kernel that runs Lockstep may be newer than the headers that built it.
struct RulesetAttributes {
  uint64_t fileAccess = 0;
  uint64_t networkAccess = 0;
  uint64_t scopes = 0;
};

constexpr int abiWithRefer = 2;
constexpr int abiWithTruncate = 3;
constexpr int abiWithDeviceControl = 5;
constexpr int abiWithScopes = 6;
constexpr int abiWithSocketFiles = 9;

constexpr uint64_t firstAbiRights = (uint64_t{1} << 13) - 1;
constexpr uint64_t referRight = uint64_t{1} << 13;
constexpr uint64_t truncateRight = uint64_t{1} << 14;
constexpr uint64_t deviceControlRight = uint64_t{1} << 15;
constexpr uint64_t socketFileRight = uint64_t{1} << 16;
constexpr uint64_t abstractSocketScope = 1;
constexpr uint64_t signalScope = 2;

constexpr uint64_t readRights =
    LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
constexpr uint64_t writeRights = ~(LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK);
/// Those that a rule for something other than a folder may have.
constexpr uint64_t fileRights = LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE |
                                LANDLOCK_ACCESS_FS_WRITE_FILE | truncateRight | deviceControlRight |
                                socketFileRight;

Fd createRuleset(const RulesetAttributes& attributes) {
  Fd ruleset(
      static_cast<int>(::syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0)));
  if (!ruleset) throwSystemError("Cannot make a Landlock ruleset");
  return ruleset;
}

class Ruleset {
 public:
  explicit Ruleset(int abi)
      : handled_(firstAbiRights | (abi >= abiWithRefer ? referRight : 0) |
                 (abi >= abiWithTruncate ? truncateRight : 0) |
                 (abi >= abiWithDeviceControl ? deviceControlRight : 0) |
                 (abi >= abiWithSocketFiles ? socketFileRight : 0)),
        fd_(createRuleset(
            {handled_, 0, abi >= abiWithScopes ? abstractSocketScope | signalScope : 0})) {}

  int fd() const { return fd_.get(); }

  /// What is missing, or a link, gets nothing.
  void allow(const Path& path, uint64_t rights) {
    const Fd target(::open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    struct stat status{};
    if (!target || ::fstat(target.get(), &status) != 0 || S_ISLNK(status.st_mode)) return;
    if (!S_ISDIR(status.st_mode)) rights &= fileRights;
    const landlock_path_beneath_attr rule{rights & handled_, target.get()};
    if (::syscall(SYS_landlock_add_rule, fd_.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0) != 0) {
      const int error = errno;
      throwSystemError("Cannot add a Landlock rule for " + path.string(), error);
    }
  }

  /// A rule covers a whole tree, so a hole is made by allowing everything beside it.
  void allowReadingAround(const Path& path, const std::vector<Path>& holes) {
    if (std::ranges::find(holes, path) != holes.end()) return;
    if (std::ranges::none_of(holes, [&](const Path& hole) { return isWithin(hole, path); })) {
      allow(path, readRights);
      return;
    }
    allow(path, LANDLOCK_ACCESS_FS_READ_DIR);
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator(path, error)) {
      allowReadingAround(entry.path(), holes);
    }
  }

 private:
  uint64_t handled_;
  Fd fd_;
};

void allowRegions(Ruleset& ruleset, const std::vector<Region>& regions) {
  for (size_t index = 0; index < regions.size(); ++index) {
    const Region& region = regions[index];
    if (region.kind == Region::Kind::writable) ruleset.allow(region.path, writeRights);
    if (region.kind != Region::Kind::readable) continue;
    std::vector<Path> holes;
    for (const Region& inner : regions) {
      if (inner.parent == index && inner.kind == Region::Kind::hidden) holes.push_back(inner.path);
    }
    ruleset.allowReadingAround(region.path, holes);
  }
}

std::string describeLimits(int abi) {
  std::string limits = fmt::format(
      "Landlock (ABI {}) cannot hide sensitive files or protect paths inside the workspace, show "
      "unsaved buffers, or give commands a loopback network. Commands share /dev/shm with the "
      "host, and can list its processes and change the modes and times of your files.",
      abi);
  if (abi < abiWithSocketFiles) limits += " They cannot use Unix sockets.";
  if (abi < abiWithScopes) limits += " They can signal your processes, and so outlive Lockstep.";
  if (abi < abiWithRefer) limits += " They cannot rename a file into another folder.";
  return limits;
}

class Landlock final : public Backend {
 public:
  Landlock(Host host, int abi) : host_(std::move(host)), abi_(abi), supervisor_(host_.storage) {}

  std::string name() const override { return "landlock"; }

  Task<Probe> probe(const Policy& policy, const BoxOptions& options,
                    std::stop_token stop) override {
    Probe result;
    if (abi_ < 1) {
      result.reason = "This kernel has no Landlock, or it is turned off.";
      result.fix = "Use Linux 5.13 or later, with \"landlock\" in its lsm= list.";
      co_return result;
    }
    result.guarantees.fileNotices = co_await tryLaunch(*this, policy, options, std::move(stop));
    if (!result.guarantees.fileNotices) noticeFilter_.reset();
    result.available = true;
    result.guarantees.writesConfined = true;
    result.guarantees.homeHidden = true;
    result.guarantees.networkBlocked = true;
    result.guarantees.processesReaped = abi_ >= abiWithScopes;
    result.reason = describeLimits(abi_);
    co_return result;
  }

  std::unique_ptr<Box> open(BoxOptions options) override {
    return std::make_unique<LandlockBox>(*this, std::move(options));
  }

 private:
  class LandlockBox final : public Box {
   public:
    LandlockBox(Landlock& backend, BoxOptions options)
        : backend_(backend), options_(std::move(options)) {}

    Task<std::unique_ptr<Process>> launch(const Policy& policy, Command command,
                                          std::stop_token stop) override {
      const Ruleset ruleset = backend_.rulesFor(policy, options_);
      Supervision supervision;
      supervision.filter = backend_.filterFor(policy);
      supervision.ruleset = ruleset.fd();
      supervision.noticeFilter = backend_.noticeFilter_.get();
      redirectFolders(command.environment, policy, backend_.host_, options_);
      co_return co_await backend_.supervisor_.launch(supervision, std::move(command),
                                                     std::move(stop));
    }

    Task<std::vector<Region>> regions(const Policy& policy, std::stop_token /*stop*/) override {
      co_return regionsWithoutMounts(policy, backend_.host_, options_);
    }

    std::vector<std::string> shell() const override { return findShell(backend_.host_); }

   private:
    Landlock& backend_;
    BoxOptions options_;
  };

  Ruleset rulesFor(const Policy& policy, const BoxOptions& options) const {
    const std::vector<Region> regions = regionsWithoutMounts(policy, host_, options);
    if (!policy.rootsWritable) requireNoWritableAround(regions, policy.roots);

    Ruleset ruleset(abi_);
    allowRegions(ruleset, regions);
    ruleset.allow("/proc", readRights);
    for (const char* device : {"null", "zero", "full", "random", "urandom", "tty"}) {
      ruleset.allow(Path("/dev") / device, fileRights);
    }
    // Semaphores live here. Without the right to list it, others' names must be guessed.
    if (!isWithin(host_.home, "/dev/shm") && !isWithin(options.home, "/dev/shm")) {
      ruleset.allow("/dev/shm", LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE |
                                    LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_REMOVE_FILE |
                                    truncateRight);
    }
    return ruleset;
  }

  static void requireNoWritableAround(const std::vector<Region>& regions,
                                      const std::vector<Path>& roots) {
    for (const Region& region : regions) {
      const auto around = [&](const Path& root) { return isWithin(root, region.path); };
      if (region.kind != Region::Kind::writable || std::ranges::none_of(roots, around)) continue;
      throw Failure(
          Fault::unsupported,
          fmt::format("Landlock cannot keep the workspace read-only while {} is writable.",
                      region.path.native()));
    }
  }

  int filterFor(const Policy& policy) {
    Fd& filter = policy.hostNetwork ? onlineFilter_ : offlineFilter_;
    if (!filter) {
      filter = compileFilter({.denyInternetSockets = !policy.hostNetwork,
                              .denyUnixSockets = abi_ < abiWithSocketFiles,
                              .denyHostIpc = true,
                              .denyTruncate = abi_ < abiWithTruncate});
    }
    return filter.get();
  }

  Host host_;
  int abi_;
  Supervisor supervisor_;
  Fd offlineFilter_;
  Fd onlineFilter_;
  Fd noticeFilter_ = compileNoticeFilter();
};

}  // namespace

int landlockAbi() {
  const long abi =
      ::syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
  return static_cast<int>(std::max(abi, 0L));
}

Fd abstractSocketRuleset() {
  return landlockAbi() >= abiWithScopes ? createRuleset({0, 0, abstractSocketScope}) : Fd();
}

std::unique_ptr<Backend> makeLandlock(Host host, int abiLimit) {
  return std::make_unique<Landlock>(std::move(host), std::min(landlockAbi(), abiLimit));
}

}  // namespace lockstep::sandbox
