#pragma once

#include <map>
#include <memory>
#include <string>

#include "server/front/acp/client_editor.hpp"
#include "server/front/acp/relay.hpp"

namespace lockstep::acp {

/// ACP has no drafts, so slash commands start, list, review, merge and discard them. A draft's turn
/// is shown in the chat where the command was typed.
class DraftCommands {
 public:
  /// The relays are those of the client's own sessions.
  DraftCommands(protocol::Peer& peer, api::Host& host, ClientEditor& editor,
                const std::map<std::string, std::shared_ptr<Relay>>& relays)
      : peer_(peer), host_(host), editor_(editor), relays_(relays) {}

  /// Adds these commands, but for those whose name a template has.
  static void addTo(Json& templates);
  Task<bool> isCommand(std::string text);
  /// Gives the stop reason, as `Relay::prompt` does.
  Task<std::string> run(std::shared_ptr<Relay> chat, api::Prompt prompt);
  void cancel(const std::string& chatId);

  /// The session that the client knows this one by.
  const std::string& chatOf(const std::string& sessionId) const;

 private:
  class Invocation;

  protocol::Peer& peer_;
  api::Host& host_;
  ClientEditor& editor_;
  const std::map<std::string, std::shared_ptr<Relay>>& relays_;
  /// By chat.
  std::map<std::string, std::stop_source> running_;
  std::map<std::string, std::string> lastDraftOf_;
  /// By draft, the chat that shows it at present.
  std::map<std::string, std::string> shownIn_;
};

}  // namespace lockstep::acp
