#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sandbox/process.hpp"
#include "sandbox/untrusted_folders.hpp"

/// Programs that run OUTSIDE the sandbox, with all of the user's rights. Only for helpers that the
/// user chose: never pass anything here that a model or a repository could have written.
namespace lockstep::sandbox {

/// The program's absolute path, by `PATH` unless the name is itself absolute. Relative entries are
/// skipped, and so is anything that lies in, or links into, an untrusted folder: the workspace's
/// roots, and whatever else commands can write.
std::optional<Path> findHostProgram(std::string_view name, const UntrustedFolders& untrusted);
/// The same, but throws `sandboxUnavailable`. Call it for each launch, and do not keep the result:
/// the program's folder may become a root.
Path requireHostProgram(std::string_view name, const UntrustedFolders& untrusted);

/// `argv[0]` must be absolute. It inherits no descriptors, and its process group is killed when
/// the result is destroyed; on Linux it also dies with the server.
std::unique_ptr<Process> startOnHost(const Command& command);

/// The same, but it outlives the result and the server, so it must end by itself.
std::unique_ptr<Process> startDetachedOnHost(const Command& command);

struct Captured {
  Exit exit;
  bool timedOut = false;
  /// The first MiB of each.
  std::string output;
  std::string errors;

  bool succeeded() const { return !timedOut && exit.code == 0; }
};

/// Reads what the process prints until it ends, killing it if the time runs out.
Task<Captured> capture(Process& process, std::chrono::milliseconds timeout, std::stop_token stop);

/// Runs a helper to its end, with empty input and separate outputs. Throws if it cannot start.
Task<Captured> runOnHost(Command command, std::chrono::milliseconds timeout, std::stop_token stop);

}  // namespace lockstep::sandbox
