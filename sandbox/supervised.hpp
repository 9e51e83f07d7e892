#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "sandbox/backend.hpp"

/// The local backends start every command under the small program of `sandbox/supervisor`.
namespace lockstep::sandbox {

/// How to start a supervisor. The caller keeps owning the descriptors.
struct Supervision {
  /// A program that sets up the sandbox and then executes the words that follow these.
  std::vector<std::string> wrapper;
  /// Whether killing the wrapper kills all that it started.
  bool wrapperOwnsProcesses = false;
  /// The wrapper finds these from `firstWrapperFd` on, and must close them.
  std::vector<int> wrapperDescriptors;
  std::vector<int> namespaces;
  /// A seccomp program and a Landlock ruleset for the command, or -1.
  int filter = -1;
  int ruleset = -1;
  /// The program that sends file notices, or -1. It is loaded only for a command with an observer.
  int noticeFilter = -1;

  static constexpr int firstWrapperFd = 8;
};

class Supervisor {
 public:
  /// The program goes in `storage` if the system cannot execute it from memory.
  explicit Supervisor(const Path& storage);

  /// Where it is executed from.
  const Path& path() const { return path_; }

  /// Keeps the promises of `Box::launch`.
  Task<std::unique_ptr<Process>> launch(const Supervision& supervision, Command command,
                                        std::stop_token stop) const;

  /// Has the wrapper set up a process, and opens these entries of its folder in /proc. A namespace
  /// then lives as long as its descriptor, with no process.
  Task<std::vector<Fd>> hold(const Supervision& supervision, const std::vector<Path>& entries,
                             std::stop_token stop) const;

 private:
  Fd image_;
  Path path_;
};

/// bash, or else sh, and `-c`.
std::vector<std::string> findShell(const Host& host);

/// Has a new box of the backend run a shell command. Throws `Failure` unless that works.
/// Returns whether the command's file notices arrived, and could be read.
Task<bool> tryLaunch(Backend& backend, const Policy& policy, const BoxOptions& options,
                     std::stop_token stop);

/// For a backend without mounts: the system, the policy's paths, and the box's folders in place.
std::vector<Region> regionsWithoutMounts(const Policy& policy, const Host& host,
                                         const BoxOptions& options);

/// For a backend without mounts: points the variables at the box's folders, and links the
/// toolchains into its home, since many look for themselves there.
void redirectFolders(Environment& environment, const Policy& policy, const Host& host,
                     const BoxOptions& options);

}  // namespace lockstep::sandbox
