#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/events/approvals.hpp"

namespace lockstep::policy {

enum class Effect {
  /// Changes nothing. Allowed in every mode.
  read,
  /// Writes workspace files.
  edit,
  /// Starts a process in the sandbox.
  command,
  /// Done by an MCP server or an extension, which Lockstep cannot see into. Asks by default.
  external,
};

/// What a tool call would do: all that policy and the user get to judge it by.
struct Intent {
  Effect effect = Effect::read;
  /// One line for the approval, such as "Edit src/a.c" or "Run npm test".
  std::string title;
  /// The files that it reads or writes, as results name them, after following links. Rules match
  /// these.
  std::vector<std::string> paths;

  /// With its input, if it is given any: that may be code too.
  std::string command;
  /// Why the caller wants it, in the caller's words. It is shown, and decides nothing.
  std::string reason;
  /// Only those that go beyond the settings, with absolute real paths.
  events::Permissions permissions;
  /// Those of `permissions.write` that are there only because git needs them.
  std::vector<std::string> writesForGit;
  /// What the sandbox in force cannot enforce, if commands should therefore ask. The user may allow
  /// them for the session.
  std::optional<std::string> sandboxGap;

  /// Why it must ask whatever the mode, rules and grants say, and cannot be remembered: a protected
  /// path, a hard link, no sandbox.
  std::optional<std::string> caution;

  events::Preview preview;
};

}  // namespace lockstep::policy
