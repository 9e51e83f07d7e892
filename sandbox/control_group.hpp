#pragma once

#include <cstdint>
#include <optional>

#include "base/files.hpp"

namespace lockstep::sandbox {

/// A cgroup (version 2) that bounds one command's memory and processes.
class ControlGroup {
 public:
  struct Limits {
    std::optional<int64_t> memoryBytes;
    std::optional<int64_t> processes;
  };

  /// The cgroup above this process's own, if the system has handed it to this user with the memory
  /// and pids controllers, as a systemd user session does for the applications that it starts.
  static std::optional<Path> findDelegated();

  /// Throws if it cannot be made.
  ControlGroup(const Path& parent, const Limits& limits);
  ControlGroup(const ControlGroup&) = delete;
  ControlGroup& operator=(const ControlGroup&) = delete;
  ~ControlGroup();

  /// For `Command::controlGroup`.
  int entrance() const { return processes_.get(); }
  bool ranOutOfMemory() const;
  bool ranOutOfProcesses() const;

 private:
  Path folder_;
  Fd processes_;
};

}  // namespace lockstep::sandbox
