#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/async/sync.hpp"
#include "server/journal/journal.hpp"
#include "server/policy/grants.hpp"
#include "server/session/feed.hpp"
#include "server/session/project.hpp"

namespace lockstep::session {

/// The wire's names, in the order of `Answer`.
const std::vector<std::string>& answerNames();

/// What `session/new` and `session/configure` set.
struct Options {
  std::optional<config::Mode> mode;
  std::optional<std::string> model;
  std::optional<std::string> title;
};

/// The part of a session that tools and services see: its log, its options and its open questions.
class Recorder final : public call::SessionContext {
 public:
  /// Takes its options from the log, or from the settings if the log is new.
  Recorder(Project& project, Listener& listener, Path folder,
           std::unique_ptr<journal::Journal> journal);

  const std::string& id() const override { return id_; }
  const Path& folder() const override { return folder_; }
  config::Mode mode() const override { return mode_; }
  const std::string& turnId() const override { return turnId_; }
  void record(std::string_view type, Json data) override;
  void notice(call::Level level, std::string_view message) override;
  void stream(call::DeltaKind kind, std::string_view text, const std::string& callId) override;
  Task<> replay(std::vector<std::string> types,
                std::function<void(const events::Event&)> visit) override;
  Task<call::Consent> ask(call::Question question, std::stop_token stop) override;

  Project& project() const { return project_; }
  Listener& listener() const { return listener_; }
  const journal::Log& log() const { return journal_->log(); }
  const std::optional<std::string>& model() const { return model_; }
  const std::string& title() const { return title_; }

  void configure(const Options& options);
  /// For an event that ends something already begun: it may use the room kept for a full disk.
  void recordClosing(std::string_view type, Json data);
  Task<> sync() { return journal_->sync(); }
  Task<> eventsShown() { return feed_.caughtUp(); }

  void startTurn(std::string turnId);
  /// Logs `turn.finished`, and shows it once it is durable. Never throws.
  Task<> finishTurn(Json data);
  /// Continues a turn that the log left unfinished, in order to finish it.
  void resumeTurn(std::string turnId) { turnId_ = std::move(turnId); }

  /// Throws `notFound` if the question is no longer open.
  void respond(const std::string& approvalId, call::Consent consent);
  /// What the user has allowed for this session, before a restart too, or for good.
  Task<policy::Grants*> grants();
  Task<> remember(std::vector<std::string> grants, call::Answer answer);

 private:
  struct OpenQuestion {
    const call::Question* question;
    async::Deferred<call::Consent>* consent;
  };

  void append(std::string_view type, Json data, journal::Journal::Room room);

  Project& project_;
  Listener& listener_;
  Path folder_;
  std::string id_;
  std::unique_ptr<journal::Journal> journal_;
  Feed feed_;
  config::Mode mode_;
  std::optional<std::string> model_;
  std::string title_;
  std::string turnId_;
  std::map<std::string, OpenQuestion> questions_;
  std::optional<policy::Grants> grants_;
};

}  // namespace lockstep::session
