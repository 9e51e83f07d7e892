#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "server/agent/agent.hpp"
#include "server/review/messages.hpp"
#include "server/session/elsewhere.hpp"
#include "server/session/recorder.hpp"

namespace lockstep::session {

/// One open session. It runs its turns one at a time, in the order they were asked for.
class Session {
 public:
  using TurnBody = std::function<Task<>(std::stop_token)>;

  Session(Project& project, view::View& view, Path folder,
          std::unique_ptr<journal::Journal> journal);

  const std::string& id() const { return recorder_.id(); }
  Recorder& recorder() { return recorder_; }
  /// Whether a turn is running or waiting to.
  bool busy() const { return !turns_.empty(); }
  /// "idle", "working", or "waiting" for the user's answer.
  std::string_view state() const;
  /// Throws `conflict` while the model works.
  void requireNotAnswering() const;
  /// While it lives, `close` waits.
  std::shared_ptr<void> use();

  /// From now on, its work is done there.
  void sendTo(std::unique_ptr<Elsewhere> elsewhere) { elsewhere_ = std::move(elsewhere); }
  /// Null if its work is done here.
  const Elsewhere* elsewhere() const { return elsewhere_.get(); }
  /// Null unless another machine is writing the log, and so takes the user's answers.
  Elsewhere* writer() const {
    return elsewhere_ && elsewhere_->hasLog() ? elsewhere_.get() : nullptr;
  }
  /// Within a turn. Returns the result of a call.
  Task<Json> perform(Work work, std::stop_token stop);

  /// Logs the start of a new session.
  Task<> begin(Options options);
  void configure(const Options& options);

  /// Starts a turn, or steers the one that the model is working on. Returns its id at once.
  Task<std::string> prompt(Prompt prompt);
  /// For a prompt that an earlier holder of the session took, giving out `turnId`. That turn runs,
  /// or fails, under the same id. Nothing if it has started already.
  Task<std::optional<std::string>> promptAgain(Prompt prompt, std::string turnId);
  /// Starts a turn that is not the agent's, and returns its id at once.
  std::string startTurn(TurnBody body);
  /// The same, for a caller that waits for it, and hears how it failed.
  Task<> runRequestedTurn(const TurnBody& body, std::stop_token stop);
  /// Each of these is a turn of its own.
  Task<Json> callTool(std::string name, Json arguments, std::stop_token stop);
  /// A sub-agent's work. The text is a model's, so no template or mention in it is expanded.
  Task<> answerParent(std::string text, Terms terms, std::stop_token stop);
  /// From that call on, which is before its turn starts.
  bool answersParent() const { return answersParent_; }
  Task<> compact(std::stop_token stop);
  Task<review::UndoResult> undo(review::UndoParams params, std::stop_token stop);
  Task<review::UndoResult> redo(review::RedoParams params, std::stop_token stop);
  /// The files' half of a rewind. Without a fork to go on in, it is a dry run.
  Task<review::UndoResult> rewind(std::string turnId, std::optional<std::string> forkId,
                                  std::stop_token stop);

  Task<review::DiffResult> diff(review::DiffParams params);
  Task<> keep(review::KeepParams params);
  Task<review::EvidenceResult> evidence();

  Task<> untilIdle(std::stop_token stop);
  /// Cancels every turn asked for so far, and ends when they have.
  Task<> cancel();
  /// Also ends the session's commands. Nothing else may be called once this has been.
  Task<> close();

 private:
  /// The turn that a new prompt would steer.
  struct Steerable {
    std::string turnId;
    /// The prompts that came before it could start.
    std::vector<journal::Journal::Prepared> early;
    bool started = false;
  };

  void requireAllowed(const Options& options) const;
  void requireFiles() const;
  void followSettings();
  Task<journal::Journal::Prepared> messageFor(Prompt prompt, std::stop_token stop);
  /// With an id, it starts that turn and never steers.
  Task<std::string> takePrompt(Prompt prompt, std::optional<std::string> turnId);
  bool hasTurn(const std::string& turnId);
  Task<> answerPrompt(std::shared_ptr<Steerable> turn, std::stop_token stop);
  Task<> runReviewTurn(const TurnBody& body, bool dryRun, std::stop_token stop);
  Task<> runTurn(std::string turnId, const TurnBody& body, std::stop_token stop,
                 std::stop_token whileQueued);
  Task<> runStartedTurn(std::string turnId, TurnBody body);

  Recorder recorder_;
  agent::Agent agent_;
  std::unique_ptr<Elsewhere> elsewhere_;
  /// The running turn's changes were made there, so only the log knows of them.
  bool workedElsewhere_ = false;
  /// Replaced by each `cancel`.
  std::stop_source cancellation_;
  std::deque<std::string> turns_;
  std::shared_ptr<Steerable> steerable_;
  bool answersParent_ = false;
  /// The turns that `promptAgain` has begun.
  std::set<std::string> revived_;
  async::Mutex prompting_;
  async::Mutex running_;
  async::TaskGroup answering_;
  size_t users_ = 0;
  async::Condition changed_;
};

}  // namespace lockstep::session
