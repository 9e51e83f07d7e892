#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "sandbox/layout.hpp"
#include "sandbox/policy.hpp"
#include "sandbox/process.hpp"
#include "sandbox/untrusted_folders.hpp"

namespace lockstep::sandbox {

/// What a backend knows of the machine.
struct Host {
  /// The user's real home folder.
  Path home;
  /// A private folder of this server's, which commands cannot reach.
  Path storage;
  /// Helpers are never taken from these: the roots, and whatever else commands can write.
  UntrustedFolders untrusted;
  /// The Lockstep that started this one has `Probe::passedTrial`, so bubblewrap is not tried again.
  bool passedTrial = false;
};

/// A folder of the user's that commands find at `target`, and whose changes stay in the box.
struct PackageCache {
  Path source;
  Path target;
};

/// What the commands of one box share. Both folders exist.
struct BoxOptions {
  /// Their home folder, which is kept between sessions.
  Path home;
  /// Their temporary folder.
  Path temporary;
  /// The size of that and of shared memory, where the backend can bound them.
  uint64_t temporaryBytes = uint64_t{1} << 30;
  /// Left out by a backend that cannot keep them unchanged.
  std::vector<PackageCache> caches;
  /// Tells the user about slow set-up, such as pulling an image. Never empty.
  std::function<void(const std::string&)> progress = [](const std::string&) {};
};

/// One session's sandbox. It outlives the processes that it launched.
class Box {
 public:
  Box() = default;
  Box(const Box&) = delete;
  Box& operator=(const Box&) = delete;
  virtual ~Box() = default;

  /// Returns once the command is running, so that a failure to set up is never taken for the
  /// command's own: that throws `sandboxUnavailable`, and a policy that cannot be honoured without
  /// widening it throws `unsupported`. `argv[0]` is looked up inside, and `notFound` if missing.
  /// The box sets `HOME` and `TMPDIR`. Calls may overlap.
  virtual Task<std::unique_ptr<Process>> launch(const Policy& policy, Command command,
                                                std::stop_token stop) = 0;

  /// What a command with this policy is shown of this machine's files. This process can reach the
  /// source of each `replaced` region.
  virtual Task<std::vector<Region>> regions(const Policy& policy, std::stop_token stop) = 0;

  /// The words that go before a shell command.
  virtual std::vector<std::string> shell() const = 0;

  /// Comes before `openSocket`, with what is about to be launched: a container has no network until
  /// it is made. Throws `unsupported` if there will be no sockets.
  virtual Task<> prepareNetwork(const Policy& policy, const Command& command, std::stop_token stop);

  /// A new TCP socket of the family that belongs to the box's private network: bind it to listen on
  /// the box's loopback, or connect it to reach that. Throws `unsupported` if there is none.
  virtual Task<Fd> openSocket(int family, std::stop_token stop);

  /// How this process reaches the temporary folder, if that is not by `BoxOptions::temporary`.
  virtual Path temporaryFolder() const { return {}; }

  /// Called once, after its processes have ended.
  virtual Task<> close();
};

/// The result of really launching a command.
struct Probe {
  bool available = false;
  Guarantees guarantees;
  /// Why it is not available, or what it cannot enforce.
  std::string reason;
  /// The narrowest change that would mend that.
  std::string fix;
  bool boundsTemporary = false;
  /// Bubblewrap has run a command in a session's namespaces, and its file notices were heard.
  bool passedTrial = false;
};

/// One way to confine commands. It outlives its boxes.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// As the settings spell it.
  virtual std::string name() const = 0;
  /// Tries the workspace's default policy in a throwaway box. Throwing `Failure` also means that it
  /// is not available.
  virtual Task<Probe> probe(const Policy& policy, const BoxOptions& options,
                            std::stop_token stop) = 0;
  /// Only after a good probe. Cheap: slow set-up belongs in the first launch.
  virtual std::unique_ptr<Box> open(BoxOptions options) = 0;
};

}  // namespace lockstep::sandbox
