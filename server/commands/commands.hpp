#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "sandbox/process.hpp"
#include "server/call/session_context.hpp"
#include "server/commands/services.hpp"
#include "server/commands/status.hpp"
#include "server/events/permissions.hpp"

namespace lockstep::commands {

class Jobs;
class Launcher;

/// A long-lived program that speaks on its standard streams: an MCP server or an extension.
struct Service {
  /// Safe as a file name. Each name has a private home of its own, so that no command can plant
  /// code for it there.
  std::string name;
  /// Real paths that it may read, even in Lockstep's own folders.
  std::vector<Path> code;
  /// `argv[0]` is looked up inside the sandbox.
  std::vector<std::string> argv;
  /// Added to the filtered environment as they are, secret-looking or not.
  sandbox::Environment environment;
  /// The first root, if empty.
  Path cwd;
  /// Granted without asking.
  events::Permissions permissions;
  bool workspaceWritable = true;
};

/// Runs every session's commands in the sandbox. Making one costs nothing.
class Commands {
 public:
  explicit Commands(const Services& services);
  Commands(const Commands&) = delete;
  Commands& operator=(const Commands&) = delete;
  ~Commands();

  /// The first call probes. Only a success is remembered, so a mended machine needs no restart.
  Task<Status> status();
  Task<std::vector<config::Check>> checks();

  Launcher& launcher();
  Jobs& jobs();

  /// Starts it in a box of its own, on the disk view, with piped input and separate outputs.
  /// Destroy the process before `shutdown`.
  Task<std::unique_ptr<sandbox::Process>> startService(Service service, std::stop_token stop);

  /// Ends the session's background commands and removes its temporary folder.
  Task<> closeSession(call::SessionContext& session);
  /// After every `closeSession`, and before destruction.
  Task<> shutdown();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep::commands
