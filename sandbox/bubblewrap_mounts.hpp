#pragma once

#include <string>
#include <vector>

#include "sandbox/layout.hpp"
#include "sandbox/linux_calls.hpp"
#include "sandbox/supervised.hpp"

/// Linux only.
namespace lockstep::sandbox {

/// One command's view of the file system, as bubblewrap is to build it.
struct MountPlan {
  const Policy& policy;
  const Host& host;
  /// Whether this bubblewrap has `--bind-fd`.
  bool canBindDescriptors;
  std::vector<Region> regions;
  /// How this process reaches what is in `/tmp`.
  Path temporary;
  /// The size of `/dev/shm`, or zero if this bubblewrap cannot give it one.
  uint64_t sharedMemoryBytes = 0;

  /// `own` are more regions of the box's own.
  static std::vector<Region> regionsFor(const Policy& policy, const Host& host,
                                        const BoxOptions& options, std::vector<Region> own);
  /// Bubblewrap's time grows with the square of its mounts. So where there are many stand-ins, the
  /// two steps leave them out, for `standInsAt` to add between.
  bool hasManyStandIns() const;
  std::vector<ExtraMount> standInsAt(const Path& stage) const;
  bool showsWholeHost() const { return !regions.empty() && regions.front().path == "/"; }
};

/// Options for bubblewrap.
struct Mounts {
  std::vector<std::string> arguments;
  /// The arguments name these by number, from `Supervision::firstWrapperFd` on.
  std::vector<Fd> descriptors;

  /// Ends the wrapper's options. This must outlive the launch.
  void addTo(Supervision& supervision) const;
};

/// The whole view. This also makes the mount points that lie in the box's own folders, and never
/// any other.
Mounts mountAll(const MountPlan& plan);

/// The same in two steps. The first builds what many commands can share, at `stage` in a copy of
/// the host's view. The second, run in that copy, makes it the root and adds a command's own part.
Mounts mountShared(const MountPlan& plan, const Path& stage);
Mounts mountRest(const MountPlan& plan, const Path& stage);

}  // namespace lockstep::sandbox
