#pragma once

#include <chrono>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "server/api/host.hpp"
#include "server/front/lsp/plain_progress.hpp"

namespace lockstep::lsp {

/// Drafts for an editor with no plugin. Each open one is a code action that shows its diff, and the
/// one that was last shown has actions to merge and discard it.
class PlainDrafts {
 public:
  static constexpr std::string_view draftCommand = "lockstep.draft";

  PlainDrafts(protocol::Peer& peer, api::Host& host, async::TaskGroup& tasks, bool showsProgress)
      : peer_(peer), host_(host), tasks_(tasks), showsProgress_(showsProgress) {}

  bool owns(const std::string& sessionId) const;
  /// Whether the model is at work in it, so that what it asks to change is the draft's own.
  bool isAnswering(const std::string& sessionId) const;
  void onEvent(const std::string& sessionId, const events::Event& event);
  void onLogLost(const std::string& sessionId);
  void cancelProgress(const Json& token);
  /// The session of the other code actions has started a sub-agent.
  void noteParent(const std::string& sessionId) { parent_ = sessionId; }

  /// Await it before the next two.
  Task<> refresh(std::stop_token stop);
  /// The actions that run a request as a draft, here and on each target.
  Json::Array startCommands(const std::string& request, const Json& prompt) const;
  /// `current` is the session of the other code actions, which may have sub-agents.
  Json::Array commands(const std::string& current) const;

  /// The draft takes the mode of `current`.
  Task<> start(std::string current, api::Prompt prompt, std::optional<std::string> target);
  /// Carries out one of `commands`, given its argument.
  Task<> execute(const JsonReader& argument, Path actingFile, std::stop_token stop);

 private:
  struct Followed {
    PlainProgress progress;
    bool answering = false;
    std::string answer;
    std::string endedTurn;
  };
  /// The draft whose diff was last shown.
  struct Reviewed {
    std::string sessionId;
    /// The dry run that the diff is of, and the files that it would write.
    Json preview;
    /// The turn of the merge that was made from it, if one was.
    std::string mergeTurn;
    bool confirmsDiscard = false;
  };

  Followed& follow(const std::string& sessionId);
  Task<> act(std::string action, std::string sessionId, Path actingFile, std::stop_token stop);
  Task<> list(std::string current, Path actingFile, std::stop_token stop);
  Task<> review(std::string sessionId, Path actingFile, std::stop_token stop);
  Task<> merge(std::optional<std::string> path, std::stop_token stop);
  Task<> show(std::string sessionId, std::string text, Path actingFile, std::stop_token stop);
  /// Ends the draft's process, or its Job.
  Task<> closeIfIdle(std::string sessionId);

  protocol::Peer& peer_;
  api::Host& host_;
  async::TaskGroup& tasks_;
  bool showsProgress_;
  std::map<std::string, Followed> followed_;
  size_t starting_ = 0;
  async::Mutex acting_;
  Reviewed reviewed_;
  std::string parent_;
  std::vector<api::Summary> drafts_;
  std::vector<std::string> targets_;
  /// Some editors ask for code actions at each move of the cursor.
  std::chrono::steady_clock::time_point freshUntil_;
};

}  // namespace lockstep::lsp
