#pragma once

#include <set>
#include <string>
#include <unordered_set>

#include "server/session/recorder.hpp"

namespace lockstep::targets {

/// An ignored file that a command creates is in no event, so it never comes home. The worker uses
/// this to tell the user of each.
class IgnoredFiles {
 public:
  /// After set-up. What is there then is never named, even if it comes to be ignored.
  Task<> noteStart(Path root);
  /// Logs one notice, if there are new ones. A new folder stands for all that it will hold. The
  /// copy is walked only if a command has run since the last time.
  Task<> nameNew(session::Recorder& session);

 private:
  /// Hashes of their paths, since dependencies can be many.
  std::unordered_set<size_t> atStart_;
  std::set<std::string> named_;
  /// The `seq` of the last event about a command, as of the last walk.
  int64_t lastCommand_ = 0;
};

}  // namespace lockstep::targets
