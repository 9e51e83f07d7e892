#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "sandbox/bubblewrap_mounts.hpp"
#include "sandbox/supervised.hpp"

namespace lockstep::sandbox {

/// Mounts made ahead, in a namespace that commands start from. Linux only.
///
/// Bubblewrap rereads the whole mount table for every bind, which is most of what a command costs.
/// While the plan stays the same, one recursive bind of the stage does for all of them.
class MountStage {
 public:
  explicit MountStage(Path folder) : folder_(std::move(folder)) {}

  const Path& folder() const { return folder_; }

  /// Whether a command with this plan can start from the stage. It is built when a plan comes twice
  /// in a row or has many stand-ins, by the wrapper and in the namespaces of `holder`.
  Task<bool> prepare(const MountPlan& plan, const Supervisor& supervisor, Supervision holder,
                     std::stop_token stop);

  /// To join in order, after the holder's. They are valid until the next `prepare`.
  std::vector<int> namespaces() const;

  /// For a system where it turns out not to work.
  void abandon();

 private:
  struct Built {
    std::string plan;
    std::vector<Fd> namespaces;
    Fd root;
    std::string mounts;
    /// Signals a change to the host's mounts, which the copy may not have followed.
    Fd hostMounts;
  };

  Task<Built> build(const MountPlan& plan, const Supervisor& supervisor, Supervision holder,
                    std::stop_token stop) const;

  Path folder_;
  std::optional<Built> built_;
  std::string lastPlan_;
  bool abandoned_ = false;
};

}  // namespace lockstep::sandbox
