#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "sandbox/process.hpp"
#include "server/session/project.hpp"
#include "server/session/requests.hpp"

/// Each open draft is held by a copy of this program, for which the draft's files lie at the
/// workspace's path. So no tool, command or extension of a draft has a way to the real files.
/// Windows attach to it as they do to each other, and it ends when the last has left.
namespace lockstep::api {

/// Followed by the session's id. It is for Lockstep's own use.
inline constexpr std::string_view draftOption = "--draft-holder";

/// A draft's process as its starter sees it. It waits for its first window while this lives.
class DraftProcess {
 public:
  /// It loads and then waits, so a new draft's files can be recorded meanwhile. Throws `conflict`
  /// if another process has the draft.
  DraftProcess(session::Project& project, const std::string& sessionId);

  /// Returns once it has the session open: a new one if there are `options`.
  Task<> open(std::optional<session::Options> options, std::stop_token stop);

 private:
  session::Project& project_;
  std::unique_ptr<sandbox::Process> process_;
};

/// That process's main. Call it while there is only one thread.
int runDraftProcess(const std::string& sessionId);

}  // namespace lockstep::api
