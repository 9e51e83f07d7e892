#pragma once

#include <string>
#include <vector>

#include "server/commands/hints.hpp"

namespace lockstep::commands {

struct PathFindings {
  /// With the hosts that the proxy refused.
  events::Permissions wanted;
  /// The hidden files among what is wanted.
  std::vector<Path> hiddenFiles;
  /// What it wrote in its own home folder, but seems to have meant for the user's.
  std::vector<std::string> strayWrites;
};

/// Which files the sandbox kept a command from reading or writing.
PathFindings examinePaths(const Attempt& attempt);

}  // namespace lockstep::commands
