#pragma once

#include <sys/types.h>

#include <vector>

#include "base/fd.hpp"

/// The system calls behind `Child`, one file for each platform.
namespace lockstep::sandbox {

/// Everything is laid out beforehand, because a new child may not allocate.
struct SpawnPlan {
  /// Both end with a null pointer.
  std::vector<char*> argv;
  std::vector<char*> environment;
  const char* cwd = nullptr;
  /// These become descriptors 0, 1, 2 and so on.
  std::vector<int> descriptors;
  std::vector<int> namespaces;
  bool killWithServer = true;
  int controlGroup = -1;
};

/// Starts the program in a session of its own, with default signal handling. Throws if it cannot.
pid_t spawn(SpawnPlan& plan);

/// A descriptor that becomes readable when the child ends, or none if the system has no such thing.
Fd watchExit(pid_t pid);

[[noreturn]] void throwSpawnError(const char* program, int error);

}  // namespace lockstep::sandbox
