#include "server/front/terminal/chat/draft_news.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "server/events/questions.hpp"
#include "server/front/drafts.hpp"

namespace lockstep::terminal {

void DraftNews::onEvent(const api::Delivery& delivery) {
  const events::Event& event = delivery.event;
  const std::string& sessionId = delivery.sessionId;
  if (event.is<events::UserMessage>() || event.is<events::ModelMessage>()) {
    answering_.insert(sessionId);
  } else if (event.is<events::ApprovalRequested>() || event.is<events::QuestionAsked>()) {
    tell(sessionId, "waits for your answer");
  } else if (const auto turn = event.as<events::TurnFinished>()) {
    if (answering_.erase(sessionId) == 0 || turn->reason == events::TurnEnd::cancelled) return;
    tell(sessionId, turn->reason == events::TurnEnd::completed ? "has finished" : "has failed");
  }
}

void DraftNews::tell(const std::string& sessionId, std::string_view news) {
  if (sessionId == shown_.id()) return;
  const api::Summary summary = shown_.host().summaryOf(sessionId);
  if (!summary.draft || summary.isSubagent) return;
  display_.transcript.say(
      fmt::format("The draft \"{}\" {} · /drafts {}", firstLine(summary.title, 60), news,
                  front::shortId(sessionId)),
      look::yellow);
  display_.refresh();
}

}  // namespace lockstep::terminal
