#include "server/front/lsp/session_news.hpp"

#include <utility>

#include "server/events/calls.hpp"
#include "server/events/changes.hpp"
#include "server/events/kept.hpp"
#include "server/events/messages.hpp"
#include "server/events/questions.hpp"
#include "server/events/turn.hpp"

namespace lockstep::lsp {

void SessionNews::watch(std::map<std::string, api::Method>& methods) {
  for (const char* name : {"marks/list", "session/load", "session/attach", "session/fork",
                           "session/rewind", "session/close", "session/delete"}) {
    const auto method = methods.find(name);
    if (method == methods.end()) continue;
    method->second = std::bind_front(&SessionNews::callAndTell, this, name, method->second);
  }
}

Task<Json> SessionNews::callAndTell(std::string name, api::Method method, const JsonReader& params,
                                    std::stop_token stop) {
  showsMarks_ = showsMarks_ || name == "marks/list";
  Json result = co_await method(params, stop);
  if (name == "marks/list") co_return result;
  const std::string& sessionId = params["sessionId"].text();
  if (name == "session/attach") host_.showMarks(sessionId, true);
  if (name == "session/close" || name == "session/delete") host_.showMarks(sessionId, false);
  if (showsMarks_) tellMarks();
  co_return result;
}

void SessionNews::tellMarks() { peer_.notify("marks/changed", Json::object()); }

void SessionNews::tellState(const std::string& sessionId, std::string_view state,
                            const Json& ended) {
  Json params{{"sessionId", sessionId}, {"title", host_.titleOf(sessionId)}, {"state", state}};
  if (!ended.isNull()) params.set("ended", ended);
  peer_.notify("session/state", params);
}

void SessionNews::onEvent(const std::string& sessionId, const events::Event& event) {
  using namespace events;
  if (event.is<FilesChanged>() || event.is<ReviewUndone>() || event.is<ReviewKept>()) {
    host_.rememberMarks(sessionId);
    tellMarks();
  }
  if (event.turnId.empty()) return;
  const bool known = turns_.contains(sessionId);
  Turn& turn = turns_[sessionId];
  const bool waited = !turn.openQuestions.empty();
  if (event.is<ApprovalRequested>() || event.is<QuestionAsked>()) {
    turn.openQuestions.insert(event.data["approvalId"].text() + event.data["questionId"].text());
  } else if (event.is<ApprovalResolved>() || event.is<QuestionResolved>()) {
    turn.openQuestions.erase(event.data["approvalId"].text() + event.data["questionId"].text());
  } else if (event.is<FilesChanged>()) {
    turn.changedFiles = true;
  } else if (event.is<UserMessage>() || event.is<ModelMessage>() || event.is<ToolFinished>()) {
    turn.didWork = true;
    // By the end of a command's call, the editor has read again the files that it changed.
    if (std::exchange(turn.changedFiles, false)) tellMarks();
  } else if (event.is<TurnFinished>()) {
    const bool didWork = turn.didWork;
    turns_.erase(sessionId);
    tellState(sessionId, "idle", didWork ? event.data["reason"] : Json());
    return;
  }
  const bool waits = !turn.openQuestions.empty();
  if (!known || waits != waited) tellState(sessionId, waits ? "waiting" : "working");
}

void SessionNews::onLogLost(const std::string& sessionId) {
  turns_.erase(sessionId);
  tellState(sessionId, "idle", "error");
}

}  // namespace lockstep::lsp
