#pragma once

#include <string>
#include <vector>

#include "server/config/settings.hpp"
#include "server/events/commands.hpp"

namespace lockstep::commands {

/// Learns the exit status of each test runner in a command, which a pipeline or a list would hide.
class RunnerReport {
 public:
  /// What to run in place of the command.
  std::string wrap(const std::string& command, const config::Settings& settings);
  /// Once it has ended. `temporary` is its temporary folder, as this process reaches it.
  std::vector<events::RunnerExit> collect(const Path& temporary) const;

 private:
  /// Empty if the command runs as it is.
  std::string fileName_;
};

}  // namespace lockstep::commands
