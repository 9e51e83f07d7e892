#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/async/sync.hpp"
#include "server/agent/session.hpp"
#include "server/session/broadcast.hpp"
#include "server/session/delegation.hpp"
#include "server/session/project.hpp"
#include "server/session/questions.hpp"
#include "server/session/requests.hpp"
#include "server/session/unfinished_reply.hpp"

namespace lockstep::session {

/// The part of a session that tools and services see: its log, its options and its open questions.
class Recorder final : public agent::Session {
 public:
  /// Takes its options from the log, or from the settings if the log is new.
  Recorder(Project& project, view::View& view, Path folder,
           std::unique_ptr<journal::Journal> journal);

  const std::string& id() const override { return id_; }
  const Path& folder() const override { return folder_; }
  config::Mode mode() const override { return mode_; }
  const std::string& turnId() const override { return turnId_; }
  std::stop_token steering() const override { return steering_.get_token(); }
  void record(events::Payload event) override;
  void makeRoom(size_t bytes) override { journal_->reserve(bytes); }
  void recordClosing(events::Payload event) override;
  void notice(call::Level level, std::string_view message) override;
  void stream(call::DeltaKind kind, std::string_view text, const std::string& callId) override;
  Task<> replayAfter(int64_t seq, std::vector<std::string> types,
                     std::function<void(const events::Event&)> visit) override;
  Task<call::Consent> ask(call::Question question, std::stop_token stop) override;
  bool canAskUser() const override { return broadcast_.anyAnswersQuestions(); }
  Task<events::QuestionResolved> askUser(events::QuestionAsked question,
                                         std::stop_token stop) override {
    return userQuestions_.ask(std::move(question), std::move(stop));
  }

  const config::Settings& settings() const override { return project_.settings(); }
  const secrets::Redactor& redactor() const override { return project_.redactor(); }
  model::Models& models() const override { return project_.models(); }
  call::Hooks& hooks() const override { return project_.extensions(); }
  view::View& view() const override { return view_; }
  const std::optional<std::string>& model() const override { return model_; }
  std::optional<config::Effort> effort() const override {
    return effort_ ? effort_ : settings().effort;
  }
  const std::optional<events::SessionDelegated>& delegation() const override { return delegation_; }
  double spentElsewhere() const override { return spentElsewhere_; }
  Task<call::Toolset> tools(std::stop_token stop) override;
  const journal::Log& log() const override { return journal_->log(); }
  Task<> recordLarge(events::Payload payload, Room room) override;
  void noteSeen(int64_t seq) override;
  Task<> sync() override { return journal_->sync(); }
  Task<> awaitReader(std::stop_token stop) override {
    return broadcast_.awaitReader(std::move(stop));
  }
  Task<policy::Grants*> grants() override;
  Task<> remember(std::vector<std::string> grants, call::Answer answer) override;

  Project& project() const { return project_; }
  Broadcast& broadcast() { return broadcast_; }
  Questions& questions() { return userQuestions_; }
  const std::string& title() const { return title_; }
  /// Whether it is a draft's session. Outside the draft's own process, that one is discarded.
  bool isDraft() const { return isDraft_; }
  /// All but the title.
  Options options() const { return {.mode = mode_, .model = model_, .effort = effort_}; }
  /// Whether an approval or a question is open.
  bool awaitsUser() const { return !questions_.empty() || userQuestions_.anyOpen(); }

  void configure(const Options& options);
  /// Takes up a new default model if it was using the old one, and a default mode that is stricter.
  void followDefaults();
  /// For a sub-agent. All but the grants hold before the first wait.
  Task<> follow(Terms terms);
  void forgetParentsCost() { spentElsewhere_ = 0; }
  Task<> untilNextEvent(std::stop_token stop) { return appended_.wait(std::move(stop)); }
  /// Logs what has become of the settings since the last turn.
  void reportSettings();
  /// The two halves of `recordLarge`, for an event whose turn is not known until it is ready.
  Task<journal::Journal::Prepared> prepare(events::Payload payload);
  void recordPrepared(journal::Journal::Prepared prepared);

  /// These serve a log that is shared with another machine. Each new event is first offered to
  /// `divert`, which takes it while that machine is writing.
  std::function<bool(const journal::Journal::Prepared&)> divert;
  /// For an event that has been redacted already. It blocks for a large one.
  journal::Journal::Prepared prepareAsItIs(events::Event event) const {
    return journal_->prepare(std::move(event));
  }
  /// See `Journal::adopt`.
  void adopt(journal::Journal::Prepared prepared, std::string_view hash);
  void requireNext(const events::Event& event, std::string_view hash) const {
    journal_->requireNext(event, hash);
  }
  void takeOptions(const events::SessionConfigured& options);

  /// A prompt has been logged in the middle of a turn.
  void noteSteering();

  void startTurn(std::string turnId);
  /// Logs `turn.finished`, and shows it once it is durable. Never throws.
  Task<> finishTurn(events::TurnFinished ending);
  /// Continues a turn that the log left unfinished, in order to finish it.
  void resumeTurn(std::string turnId) { turnId_ = std::move(turnId); }

  /// Throws `notFound` if the question is no longer open.
  void respond(const std::string& approvalId, call::Consent consent);

 private:
  struct OpenQuestion {
    std::vector<events::Choice> choices;
    std::vector<std::string> hunkIds;
    async::Deferred<call::Consent>* consent;
  };

  events::Event eventOf(events::Payload payload) const;
  void append(journal::Journal::Prepared prepared, Room room);
  void reopenIfChanged(const events::Event& event) const;
  void announce(events::Event event, journal::Entry entry);
  void recordNow(events::Payload payload, Room room);

  Project& project_;
  view::View& view_;
  Path folder_;
  std::string id_;
  bool isDraft_;
  std::unique_ptr<journal::Journal> journal_;
  Broadcast broadcast_;
  UnfinishedReply reply_{folder_};
  config::Mode mode_;
  std::optional<std::string> model_;
  /// The settings' own, when this last followed them.
  config::Mode defaultMode_;
  std::optional<std::string> defaultModel_;
  uint64_t reportedRevision_;
  std::vector<std::string> reportedWarnings_;
  std::string title_;
  /// Set if it was chosen for this session.
  std::optional<config::Effort> effort_;
  std::string turnId_;
  std::stop_source steering_;
  int64_t steeredAtSeq_ = 0;
  std::map<std::string, OpenQuestion> questions_;
  int64_t lastApproval_ = 0;
  Questions userQuestions_{*this};
  std::optional<policy::Grants> grants_;
  std::optional<events::SessionDelegated> delegation_;
  double spentElsewhere_ = 0;
  async::Condition appended_;
};

}  // namespace lockstep::session
