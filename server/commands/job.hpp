#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/async/sync.hpp"
#include "server/commands/git_guard.hpp"
#include "server/commands/input.hpp"
#include "server/commands/launcher.hpp"
#include "server/commands/plain_output.hpp"
#include "server/commands/runner_report.hpp"
#include "server/commands/write_attempts.hpp"
#include "server/drafts/layer.hpp"
#include "server/events/commands.hpp"
#include "server/secrets/redactor.hpp"

namespace lockstep::commands {

/// A shell command that policy has allowed.
struct JobSpec {
  std::string callId;
  std::string command;
  Path cwd;
  std::chrono::milliseconds timeout{};
  /// Set for a background command.
  std::optional<std::string> handle;
  /// Beyond the settings, with real paths.
  events::Permissions permissions;
  /// With none and no terminal, its input is empty. A background command may be sent more.
  std::optional<std::string> input;
  bool terminal = false;
  /// How much output its first result may show a model.
  size_t resultBytes = OutputBuffer::headBytes + OutputBuffer::tailBytes;
};

/// One command of a session, from its launch to its record. The references must outlive it.
class Job {
 public:
  Job(Launcher& launcher, call::SessionContext& session, JobSpec spec);

  /// Throws if the command did not start. Otherwise `finish` must follow.
  Task<> start(const OpenBox& box, std::stop_token stop);
  /// Sees the command to its end, which a stop brings about.
  Task<> finish(std::stop_token stop);

  const JobSpec& spec() const { return spec_; }
  bool running() const { return !finished_; }
  void signal(int number);
  /// Waits for `finish` to be done, but no longer than the limit.
  Task<> awaitEnd(async::Duration limit, std::stop_token stop);
  /// Waits for the end, or for output that no result has had and a pause after it. The echo of
  /// input does not count. Output that never pauses holds it up for two seconds.
  Task<> awaitNews(async::Duration limit, std::stop_token stop);
  /// For a background command with a terminal or input: waits a little for its first answer.
  Task<> awaitFirstNews(std::stop_token stop);

  bool takesInput() const { return running() && input_.open(); }
  /// Throws `tooLarge` if too much is waiting already.
  void send(std::string_view input);
  /// Whether it was started in a mode that lets it write the workspace.
  bool writesWorkspace() const { return plan_.policy.rootsWritable; }

  /// The tool's result as things stand, with the output since the last one.
  Json takeResult(size_t resultBytes);
  events::CommandFinished ending() const;

 private:
  Task<> launch(sandbox::Box& box, std::stop_token stop);
  Task<> pumpOutput(std::stop_token stop);
  Task<> feedInput(std::stop_token stop);
  void acceptOutput(std::string_view bytes);
  Task<> watchMasks(std::stop_token stop);
  Task<> awaitExit(std::stop_token stop);
  Task<> settle(std::stop_token stop);
  Task<> editBuffers();
  void addNotes(Json& result, const OutputBuffer::Text& output);
  /// On what it can see, which is the same for every result.
  std::vector<std::string> notesOnView() const;
  std::vector<std::string> namesOf(const std::vector<Path>& paths) const;

  Launcher& launcher_;
  const Services& services_;
  call::SessionContext& session_;
  JobSpec spec_;

  LaunchPlan plan_;
  std::optional<GitGuard> gitGuard_;
  review::CommandId reviewed_{};
  drafts::Layer::CommandStart draftPrepared_;
  bool besideBuild_ = false;
  /// Null where there are no file notices.
  std::shared_ptr<WriteAttempts> writes_;
  NetworkGrant network_;
  std::optional<LimitWatch> limits_;
  std::unique_ptr<sandbox::Process> process_;
  RunnerReport runners_;
  /// Its temporary folder, as this process reaches it.
  Path temporary_;

  secrets::RedactingStream redacting_;
  OutputBuffer output_;
  PlainOutput plain_;
  LiveOutput live_;
  Input input_;
  bool firstInputSent_ = false;
  uint64_t received_ = 0;
  bool hasNews_ = false;

  std::string outcome_ = "running";
  std::optional<sandbox::Exit> exit_;
  /// Why Lockstep ended it, other than for time or on request.
  std::optional<std::string> reason_;
  review::CommandReport report_;
  /// Not yet passed on.
  std::vector<std::string> notes_;
  bool gaveResult_ = false;
  bool finished_ = false;
  /// For news, and for the end.
  async::Condition changed_;
};

}  // namespace lockstep::commands
