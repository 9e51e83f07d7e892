#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "protocol/peer.hpp"
#include "server/api/host.hpp"
#include "server/events/questions.hpp"

namespace lockstep::lsp {

/// Puts questions to an editor with no plugin. A dialog would take the focus, so a message
/// announces each, and its answers are code actions.
class PlainQuestions {
 public:
  static constexpr std::string_view replyCommand = "lockstep.reply";

  PlainQuestions(protocol::Peer& peer, api::Host& host) : peer_(peer), host_(host) {}

  void onEvent(const events::Event& event);
  /// The code actions of the oldest open question.
  Json::Array commands() const;
  /// Carries out one of those, given its argument.
  Task<> reply(std::string sessionId, const JsonReader& argument, Path actingFile);

 private:
  protocol::Peer& peer_;
  api::Host& host_;
  std::vector<events::QuestionAsked> open_;
};

}  // namespace lockstep::lsp
