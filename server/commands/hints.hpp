#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/commands/launch_plan.hpp"
#include "workspace/paths/roots.hpp"

namespace lockstep::commands {

/// What the sandbox refused or hid from a command, whether or not the command failed.
struct Hint {
  std::string text;
  /// What to ask for.
  events::Permissions permissions;
};

struct Attempt {
  const LaunchPlan& plan;
  const workspace::Roots& roots;
  std::string_view command;
  Path cwd;
  std::string_view output;
  bool failed = false;
  /// Never suggested.
  std::vector<Path> offLimits;
  /// HOME. No home folder, and no folder above one, is ever suggested.
  Path home;
  /// What it tried to write that its policy does not open, if the kernel told of its writes.
  std::optional<std::vector<Path>> unopenedWrites;
  /// Whether it was granted single hosts, and which others the proxy refused.
  bool hasProxy = false;
  std::vector<std::string> refusedHosts{};
  bool foundNoRoute = false;
};

struct Explanation {
  std::optional<Hint> hint;
  /// What the sandbox changed or refused for which no permission can be named.
  std::vector<std::string> notes;
};

/// Goes by what the command tried to write and which hidden files it opened, and then by the paths
/// in its text and beside the system's error texts. Each is checked against the policy and the
/// host, so that an ordinary failure gets no hint.
Explanation explain(const Attempt& attempt);

}  // namespace lockstep::commands
