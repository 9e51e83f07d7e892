#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/events/commands.hpp"
#include "server/policy/shell.hpp"
#include "server/review/test_runners.hpp"

namespace lockstep::review {

/// A shell command, with the test runners in it.
class TestScript {
 public:
  struct Runner {
    /// Its `folder` is relative to where the script starts, or absolute.
    Suite suite;
    /// Its place in `script().commands`.
    size_t index = 0;
    /// Its bytes in the text.
    size_t begin = 0;
    size_t end = 0;
  };

  /// Reported in place of a status by a runner whose status will be the script's.
  static constexpr int64_t endsTheScript = 256;

  /// The text must outlive it.
  TestScript(std::string_view text, const std::vector<std::string>& ownCommands);

  const policy::Script& script() const { return script_; }
  const std::vector<Runner>& runners() const { return runners_; }

  /// The same command, in which each runner also adds its exit status to this file in `$TMPDIR`.
  /// Nothing if the command's own status will tell, or if that could change what it does.
  std::optional<std::string> reportingTo(std::string_view fileName) const;
  /// Reads that file.
  static std::vector<events::RunnerExit> parseReport(std::string_view report);

 private:
  std::string_view text_;
  /// The text, with simple substitutions made to look like plain words of the same length.
  std::string plain_;
  policy::Script script_;
  std::vector<Runner> runners_;
};

}  // namespace lockstep::review
