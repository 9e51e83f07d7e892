#pragma once

#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "server/commands/job.hpp"

namespace lockstep::commands {

/// Every session's box and background commands.
class Jobs {
 public:
  static constexpr size_t mostRunning = 16;

  explicit Jobs(Launcher& launcher) : launcher_(launcher) {}

  Launcher& launcher() { return launcher_; }

  /// Each returns the tool's result. `Launcher::require` must have returned.
  Task<Json> run(session::Scope& session, JobSpec spec, std::stop_token stop);
  Task<Json> runInBackground(session::Scope& session, JobSpec spec, std::stop_token stop);

  /// Throws `tooLarge` if no further background command may start.
  void requireRoom(const session::Scope& session) const;
  /// Throws `notFound`.
  std::shared_ptr<Job> find(const session::Scope& session, const std::string& handle) const;

  /// Call once its foreground commands have ended.
  Task<> closeSession(session::Scope& session);

 private:
  struct SessionJobs {
    OpenBox box;
    /// Oldest first. Some that have ended are kept, for their last output.
    std::vector<std::shared_ptr<Job>> background;
    async::TaskGroup finishing;
    std::stop_source closing;
  };

  SessionJobs& jobsOf(session::Scope& session);

  Launcher& launcher_;
  std::map<std::string, SessionJobs> sessions_;
};

}  // namespace lockstep::commands
