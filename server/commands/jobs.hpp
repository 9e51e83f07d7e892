#pragma once

#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "server/commands/job.hpp"
#include "server/commands/readable.hpp"

namespace lockstep::commands {

/// Every session's box and background commands.
class Jobs {
 public:
  static constexpr size_t mostRunning = 16;

  explicit Jobs(Launcher& launcher) : launcher_(launcher) {}

  Launcher& launcher() { return launcher_; }

  /// Each returns the tool's result. `Launcher::require` must have returned.
  Task<Json> run(call::SessionContext& session, JobSpec spec, std::stop_token stop);
  Task<Json> runInBackground(call::SessionContext& session, JobSpec spec, std::stop_token stop);

  /// How many of its background commands have not ended.
  size_t running(const call::SessionContext& session) const;
  /// Throws `tooLarge` if no further background command may start.
  void requireRoom(const call::SessionContext& session) const;
  /// Throws `notFound`.
  std::shared_ptr<Job> find(const call::SessionContext& session, const std::string& handle) const;

  /// Where the session's commands would find this absolute path, given no permissions. Nothing if
  /// they would not, or if there is no sandbox. Throws `sensitivePath` for what is hidden.
  Task<std::optional<ReadablePlace>> findReadable(call::SessionContext& session, Path path,
                                                  std::stop_token stop);

  /// Call once its foreground commands have ended.
  Task<> closeSession(call::SessionContext& session);

 private:
  struct SessionJobs {
    OpenBox box;
    /// Opened under earlier settings. Background commands may still run in them.
    std::vector<OpenBox> formerBoxes;
    /// Oldest first. Some that have ended are kept, for their last output.
    std::vector<std::shared_ptr<Job>> background;
    async::TaskGroup finishing;
    std::stop_source closing;
  };

  SessionJobs& jobsOf(call::SessionContext& session);

  Launcher& launcher_;
  std::map<std::string, SessionJobs> sessions_;
};

}  // namespace lockstep::commands
