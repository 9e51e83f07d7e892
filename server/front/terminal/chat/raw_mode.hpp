#pragma once

#include <csignal>
#include <utility>
#include <vector>

namespace lockstep::terminal {

/// While it lives, the terminal passes on each key and marks pasted text. The terminal is put back
/// when it is destroyed, and also if a signal such as SIGSEGV or SIGABRT ends the process.
class RawMode {
 public:
  RawMode();
  RawMode(const RawMode&) = delete;
  RawMode& operator=(const RawMode&) = delete;
  ~RawMode();

  /// For after a stop, during which the shell has set the terminal its own way.
  static void reapply();

 private:
  std::vector<std::pair<int, struct sigaction>> replaced_;
};

/// Stops the job as Ctrl-Z would, and returns once it is continued.
void suspendJob();

}  // namespace lockstep::terminal
