#pragma once

#include "base/fd.hpp"

namespace lockstep::sandbox {

/// What the filter must refuse because nothing else in the backend does.
struct SyscallLimits {
  bool denyInternetSockets = false;
  bool denyUnixSockets = false;
  /// System V IPC, message queues and other processes' limits.
  bool denyHostIpc = false;
  /// Emptying a file without opening it for writing.
  bool denyTruncate = false;
};

/// A file that holds the seccomp program. Linux only.
Fd compileFilter(const SyscallLimits& limits);
/// The program that sends file notices. It is loaded beside the other, whose refusals come first.
/// None if the kernel is too old.
Fd compileNoticeFilter();

}  // namespace lockstep::sandbox
