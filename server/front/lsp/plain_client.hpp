#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "base/async/sync.hpp"
#include "base/files.hpp"
#include "protocol/peer.hpp"
#include "server/events/event.hpp"
#include "server/front/lsp/plain_approvals.hpp"
#include "server/front/lsp/plain_drafts.hpp"
#include "server/front/lsp/plain_questions.hpp"

namespace lockstep::lsp {

/// Serves an editor that has no Lockstep plugin, with standard LSP alone: code actions start,
/// cancel and undo turns, and progress, approvals and answers use the editor's own windows.
class PlainClient {
 public:
  PlainClient(protocol::Peer& peer, api::Host& host, const Json& capabilities);

  static void addCapabilities(Json& capabilities);

  /// Whether this is the session that the code actions prompt, which alone can ask questions.
  bool prompts(const std::string& sessionId) const;
  /// Whether it is that one or one of their drafts, whose events the editor would not know.
  bool owns(const std::string& sessionId) const {
    return drafts_.owns(sessionId) || prompts(sessionId);
  }
  /// For the events of every session.
  void onEvent(const std::string& sessionId, const events::Event& event);
  void onLogLost(const std::string& sessionId);
  /// Await it after the sessions have closed.
  Task<> finish() { return background_.join(); }

 private:
  Task<Json> codeActions(const JsonReader& params, std::stop_token stop);
  Task<Json> executeCommand(const JsonReader& params, std::stop_token stop);
  Task<> startPrompt(const JsonReader& request);
  Task<> undo(std::stop_token stop);
  Task<> cancel();

  void follow(const events::Event& event);
  void endProgress();
  Task<> showAnswer(std::string answer);
  /// Whether the editor opened it.
  Task<bool> openAnswer(std::string answer);

  protocol::Peer& peer_;
  api::Host& host_;
  bool showsProgress_;
  bool showsDocuments_;
  bool takesActionLiterals_;

  /// The file whose code actions were asked for last.
  Path actingFile_;
  std::string sessionId_;
  bool creatingSession_ = false;
  async::Mutex starting_;
  std::string answer_;
  std::string usage_;
  /// The last answer, if it was too long for the message that carried it.
  std::string longAnswer_;
  /// The turns whose changes have not been undone.
  size_t undoableTurns_ = 0;
  /// The last undo left files that only a merge can undo, so the next one is that.
  bool offersMerge_ = false;
  bool prompted_ = false;
  bool changedFiles_ = false;
  PlainApprovals approvals_;
  PlainQuestions questions_{peer_, host_};
  async::TaskGroup background_;
  PlainProgress progress_{peer_, background_, showsProgress_, "Lockstep"};
  PlainDrafts drafts_{peer_, host_, background_, showsProgress_};
};

}  // namespace lockstep::lsp
