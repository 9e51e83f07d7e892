#pragma once

#include "server/events/event.hpp"
#include "server/events/sandbox.hpp"

namespace lockstep::events {

/// How a test runner inside a pipeline or a list ended.
struct RunnerExit {
  /// The byte of the command at which it begins.
  int64_t at = 0;
  int64_t exitCode = 0;

  bool operator==(const RunnerExit&) const = default;

  void fields(auto& f) {
    f("at", at);
    f("exitCode", exitCode);
  }
};

/// What a command saw, and how it ended: the source of `session/evidence`.
struct CommandRecorded {
  static constexpr std::string_view type = "command.recorded";

  std::string callId;
  std::string command;
  std::string outcome;
  bool background = false;
  CommandSandbox sandbox;
  /// The unsaved buffers that it saw.
  std::vector<std::string> unsaved;
  std::optional<int64_t> exitCode;
  /// For each root, the digest of a stored list of its files.
  std::map<std::string, std::string> state;
  /// Empty for the first root.
  std::string cwd;
  std::vector<RunnerExit> runners;
  /// It ran in a draft while the user built other sources, whose outputs it may have used.
  bool besideBuild = false;

  void fields(auto& f) {
    f("callId", callId);
    f("command", command);
    f("outcome", outcome);
    f("background", background);
    f("sandbox", sandbox);
    f("unsaved", unsaved);
    f("exitCode", exitCode);
    f.unlessEmpty("state", state);
    f.unlessEmpty("cwd", cwd);
    f.unlessEmpty("runners", runners);
    f.unlessEmpty("besideBuild", besideBuild);
  }
};

/// Logged for a background command. Every command's result starts with the same members.
struct CommandFinished {
  static constexpr std::string_view type = "command.finished";

  std::optional<std::string> handle;
  std::string outcome;
  std::optional<int64_t> exitCode;
  std::optional<std::string> signal;
  /// Why Lockstep ended it, other than for time or on request.
  std::optional<std::string> reason;

  void fields(auto& f) {
    f("handle", handle);
    f("outcome", outcome);
    f("exitCode", exitCode);
    f("signal", signal);
    f("reason", reason);
  }
};

struct NetworkDecided {
  static constexpr std::string_view type = "network.decided";

  std::string callId;
  std::string host;
  int port = 0;
  bool allowed = false;

  void fields(auto& f) {
    f("callId", callId);
    f("host", host);
    f("port", port);
    f("allowed", allowed);
  }
};

}  // namespace lockstep::events
