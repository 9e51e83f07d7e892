#include "sandbox/seatbelt.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/failure.hpp"
#include "sandbox/backends.hpp"
#include "sandbox/layout.hpp"
#include "sandbox/supervised.hpp"

namespace lockstep::sandbox {
namespace {

// Left closed on purpose: launchd, Launch Services and Apple events, which start programs outside
// the sandbox; the preference daemon, which serves files of the home folder; the pasteboard; and
// the user's own terminals.
constexpr std::string_view seatbeltBase = R"sb((version 1)
(deny default)
(allow process-fork process-exec)
(allow signal process-info* mach-priv-task-port (target same-sandbox))
(allow file-read-metadata file-test-existence)
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/dtracehelper") (subpath "/dev/fd"))

; Facts about the machine, but not the arguments and variables of other processes.
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
; Java and V8 ask these with a buffer, which counts as writing.
(allow sysctl-write (sysctl-name "kern.grade_cputype") (sysctl-name "kern.tcsm_enable"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))

; Users and groups, the per-user temporary folder's name, and the state of the power supply.
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.PowerManagement.control"))

; Locks, and the shared memory of OpenMP, Python and PyTorch.
(allow ipc-posix-sem)
(allow ipc-posix-shm*
  (ipc-posix-name-prefix "/__KMP_REGISTERED_LIB_")
  (ipc-posix-name-prefix "/psm_")
  (ipc-posix-name-prefix "/torch_"))

; The system marks the terminals that a command opens itself. The one that it is given is already
; open, and is also /dev/tty, since each command has a process session of its own.
(allow pseudo-tty)
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx") (literal "/dev/tty"))
(allow file-ioctl (regex #"^/dev/ttys[0-9]+$"))
(allow file-read* file-write*
  (require-all (extension "com.apple.sandbox.pty") (regex #"^/dev/ttys[0-9]+$")))
)sb";

// The services that check certificates fetch URLs that a certificate names, so they are a way out.
constexpr std::string_view seatbeltNetwork = R"sb((allow network-outbound (remote ip "*:*"))
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (literal "/private/var/run/mDNSResponder"))
(allow system-socket)
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.networkd")
  (global-name "com.apple.SecurityServer")
  (global-name "com.apple.ocspd")
  (global-name "com.apple.trustd.agent"))
)sb";

/// An outbound rule must go by the remote end: every connection has a local one on this machine.
void addLoopbackRules(SeatbeltProfile& profile, const Policy& policy) {
  const auto spelled = [](int port) { return port == 0 ? "*" : std::to_string(port); };
  for (const int port : policy.connectPorts) {
    profile.text +=
        fmt::format("(allow network-outbound (remote ip \"localhost:{}\"))\n", spelled(port));
  }
  for (const int port : policy.listenPorts) {
    profile.text += fmt::format(
        "(allow network-bind network-inbound (local ip \"localhost:{}\"))\n", spelled(port));
  }
}

void addRule(SeatbeltProfile& profile, std::string_view action, std::string_view filter,
             const Path& path) {
  const std::string name = fmt::format("P{}", profile.parameters.size());
  profile.text += fmt::format("({} ({} (param \"{}\")))\n", action, filter, name);
  profile.parameters.push_back(name + "=" + path.native());
}

std::string_view actionFor(Region::Kind kind) {
  using enum Region::Kind;
  switch (kind) {
    case readable: return "allow file-read* file-map-executable";
    case writable: return "allow file-read* file-map-executable file-write*";
    case guarded:
    case overlaid: return "deny file-write*";
    default: return "deny file-read* file-map-executable file-write*";
  }
}

/// Java takes no notice of TMPDIR, and reaches 127.0.0.1 by an IPv6 form that is not "localhost".
void adaptJava(Environment& environment, const Policy& policy, const Path& temporary) {
  std::string options = fmt::format("-Djava.io.tmpdir=\"{}\"", temporary.native());
  if (!policy.connectPorts.empty()) options += " -Djava.net.preferIPv4Stack=true";
  std::string& given = environment["JAVA_TOOL_OPTIONS"];
  given = given.empty() ? options : options + ' ' + given;
}

class Seatbelt final : public Backend {
 public:
  explicit Seatbelt(Host host) : host_(std::move(host)), supervisor_(host_.storage) {}

  std::string name() const override { return "seatbelt"; }

  Task<Probe> probe(const Policy& policy, const BoxOptions& options,
                    std::stop_token stop) override {
    Probe result;
    try {
      co_await tryLaunch(*this, policy, options, std::move(stop));
    } catch (const Cancelled&) {
      throw;
    } catch (const Failure& failure) {
      result.reason = failure.what();
      result.fix = "Seatbelt cannot be nested: start the editor outside any other sandbox.";
      co_return result;
    }
    result.available = true;
    result.guarantees = {.writesConfined = true,
                         .homeHidden = true,
                         .secretsHidden = true,
                         .gitProtected = true,
                         .networkBlocked = true,
                         .grantsLoopback = true};
    result.reason =
        "Seatbelt cannot show unsaved buffers, give commands a loopback of their own, or end a "
        "process "
        "that leaves its process group.";
    co_return result;
  }

  std::unique_ptr<Box> open(BoxOptions options) override {
    return std::make_unique<SeatbeltBox>(*this, std::move(options));
  }

 private:
  class SeatbeltBox final : public Box {
   public:
    SeatbeltBox(const Seatbelt& backend, BoxOptions options)
        : backend_(backend), options_(std::move(options)) {}

    Task<std::unique_ptr<Process>> launch(const Policy& policy, Command command,
                                          std::stop_token stop) override {
      // The supervisor runs inside, so that its first report shows that the profile took hold.
      const SeatbeltProfile profile =
          seatbeltProfile(policy, options_, backend_.supervisor_.path());
      Supervision supervision;
      supervision.wrapper = {"/usr/bin/sandbox-exec", "-p", profile.text};
      for (const std::string& parameter : profile.parameters) {
        supervision.wrapper.insert(supervision.wrapper.end(), {"-D", parameter});
      }
      redirectFolders(command.environment, policy, backend_.host_, options_);
      adaptJava(command.environment, policy, options_.temporary);
      co_return co_await backend_.supervisor_.launch(supervision, std::move(command),
                                                     std::move(stop));
    }

    Task<std::vector<Region>> regions(const Policy& policy, std::stop_token /*stop*/) override {
      co_return regionsWithoutMounts(policy, backend_.host_, options_);
    }

    std::vector<std::string> shell() const override { return findShell(backend_.host_); }

   private:
    const Seatbelt& backend_;
    BoxOptions options_;
  };

  Host host_;
  Supervisor supervisor_;
};

}  // namespace

SeatbeltProfile seatbeltProfile(const Policy& policy, const BoxOptions& options,
                                const Path& supervisor) {
  std::vector<Region> own = SystemFolders::get().regions(policy);
  own.push_back({Region::Kind::readable, supervisor});
  own.push_back({Region::Kind::writable, options.home});
  own.push_back({Region::Kind::writable, options.temporary});
  const std::vector<Region> regions = layOut(policy, std::move(own));

  SeatbeltProfile profile{std::string(seatbeltBase), {}};
  std::set<Path> pinned;
  // The last rule that matches decides, and deeper regions come later.
  for (const Region& region : regions) {
    addRule(profile, actionFor(region.kind), "subpath", region.path);
    if (region.anchor) pinned.insert(region.path);
    if (!region.parent || regions[*region.parent].kind != Region::Kind::writable) continue;
    const Path& around = regions[*region.parent].path;
    for (Path folder = region.path; folder != around;) {
      folder = folder.parent_path();
      pinned.insert(folder);
    }
  }
  // Rules go by name, so renaming a folder above a denied path would lift the denial.
  for (const Path& folder : pinned) addRule(profile, "deny file-write-unlink", "literal", folder);

  addRule(profile, "allow network-bind network-inbound network-outbound", "subpath",
          options.temporary);
  profile.text += "(allow system-socket (socket-domain AF_UNIX))\n";
  addLoopbackRules(profile, policy);
  if (policy.hostNetwork) profile.text += seatbeltNetwork;
  return profile;
}

std::unique_ptr<Backend> makeSeatbelt(Host host) {
  return std::make_unique<Seatbelt>(std::move(host));
}

}  // namespace lockstep::sandbox
