#pragma once

#include <stop_token>
#include <vector>

#include "sandbox/layout.hpp"
#include "sandbox/supervised.hpp"

namespace lockstep::sandbox {

/// The namespaces that the commands of one box start from: a loopback, and a copy of the host's
/// mounts in which the temporary folder has a size and the user's caches have overlays. Linux only.
class SessionNamespaces {
 public:
  /// Made by the wrapper of `holder`. With `sized`, the temporary folder becomes a tmpfs.
  static Task<SessionNamespaces> make(const Supervisor& supervisor, Supervision holder,
                                      const BoxOptions& options, bool sized, std::stop_token stop);

  /// To join, in order.
  std::vector<int> forCommand(bool hostNetwork) const;
  std::vector<int> forSocket() const { return {owner_.get(), network_.get()}; }

  /// How this process reaches the temporary folder that commands see.
  Path temporary() const;
  /// How it reaches any folder of the host's as these namespaces have it, overlays included.
  Path reach(const Path& folder) const;
  /// The caches that could be mounted, and that nothing in the policy overlaps.
  std::vector<Region> cacheRegions(const Policy& policy) const;

 private:
  void mountCaches(const BoxOptions& options);

  /// Comes first, so that it is held until the overlays have gone.
  Fd cacheLock_;
  Fd owner_;
  Fd network_;
  Fd mounts_;
  Fd temporary_;
  Fd root_;
  std::vector<Region> caches_;
};

}  // namespace lockstep::sandbox
