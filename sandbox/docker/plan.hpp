#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "sandbox/backend.hpp"
#include "sandbox/docker/translation.hpp"

namespace lockstep::sandbox::docker {

struct Mount {
  Path source;
  Path target;
  bool writable = false;
  /// The host's file that it shows or covers. A mount is lost when that file is replaced.
  Path original;
  ino_t inode = 0;

  bool operator==(const Mount&) const = default;
};

/// What a policy asks of a container. None of it can change while the container runs.
class Plan {
 public:
  /// `workDir` is where the first root should be; if empty, it keeps its own path.
  Plan(const Policy& policy, const Host& host, const BoxOptions& box, const Path& workDir);

  /// The part of a container's files that does not come from its image.
  static std::vector<Region> regionsFor(Policy policy, const Host& host, const BoxOptions& box);

  bool sameAs(const Plan& other) const {
    return mounts_ == other.mounts_ && hostNetwork_ == other.hostNetwork_;
  }
  bool hostNetwork() const { return hostNetwork_; }
  const Translation& inward() const { return inward_; }
  /// Whether the container has this path of the host's.
  bool shows(const Path& path) const;

  /// Makes the mount points, and returns the options for `run`.
  std::vector<std::string> realise();
  /// Throws if a file was swapped while the engine was mounting it.
  void requireUnchanged() const;

 private:
  std::vector<Mount> mounts_;
  bool hostNetwork_;
  Path storage_;
  Translation inward_;
  /// Keeps the inode numbers from being used again.
  std::vector<Fd> pins_;
};

}  // namespace lockstep::sandbox::docker
