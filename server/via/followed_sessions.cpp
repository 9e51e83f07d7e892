#include "server/via/followed_sessions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "base/failure.hpp"
#include "server/front/lsp/window.hpp"

namespace lockstep::via {
namespace {

/// Of the ids and names that are kept here.
constexpr size_t longestWord = 128;

}  // namespace

FollowedSessions::Session* FollowedSessions::find(const std::string& sessionId) {
  if (sessionId.empty() || sessionId.size() > longestWord) return nullptr;
  if (sessions_.size() >= most && !sessions_.contains(sessionId)) {
    std::erase_if(sessions_, [](const auto& entry) { return entry.second.mayBeForgotten(); });
    if (sessions_.size() >= most) return nullptr;
  }
  return &sessions_[sessionId];
}

void FollowedSessions::take(std::string_view method, Json params) {
  constexpr size_t longestTitle = 1000;
  Session* session = find(params["sessionId"].text());
  if (session == nullptr) {
    notify_(method, std::move(params));
    return;
  }
  if (method == "session/event") {
    const int64_t seq = params["event"]["seq"].integer();
    if (session->announced) {
      session->announced = std::max(*session->announced, seq);
    } else if (seq > session->replayedTo) {
      deliver(*session, std::move(params));
    }
    return;
  }
  if (method == "session/state") {
    session->title = firstLine(params["title"].text(), longestTitle);
    if (!session->announced) session->shownBusy = params["state"] != "idle";
  }
  if (method == "session/failed") {
    session->openTurn.clear();
    session->promisedTurn.clear();
  }
  if (!session->announced || method == "session/failed") notify_(method, std::move(params));
}

void FollowedSessions::deliver(Session& session, Json params) {
  const Json& event = params["event"];
  session.lastSeq = std::max(session.lastSeq, event["seq"].integer());
  if (event["type"] == "turn.finished") {
    session.openTurn.clear();
    session.openQuestions = 0;
    session.lastEnd = firstLine(event["data"]["reason"].text(), longestWord);
  } else if (event["type"] == "approval.requested" || event["type"] == "question.asked") {
    ++session.openQuestions;
  } else if (event["type"] == "approval.resolved" || event["type"] == "question.resolved") {
    --session.openQuestions;
  } else if (event["type"] == "turn.started") {
    session.lastTurn = session.openTurn = firstLine(event["turnId"].text(), longestWord);
    if (session.promisedTurn == session.openTurn) session.promisedTurn.clear();
  }
  notify_("session/event", std::move(params));
}

void FollowedSessions::noteAnswer(std::string_view method, const Json& params, const Json& result) {
  if (method == "session/close" || method == "session/delete") {
    sessions_.erase(params["sessionId"].text());
  } else if (method == "session/prompt") {
    Session* session = find(params["sessionId"].text());
    if (session != nullptr && result["turnId"] != session->lastTurn)
      session->promisedTurn = firstLine(result["turnId"].text(), longestWord);
  } else if (method == "session/new" || method == "session/fork" || method == "session/rewind") {
    if (Session* made = find(result["sessionId"].text())) made->opened = true;
  } else if (method == "session/attach" ||
             (method == "session/load" && params["readOnly"] != true)) {
    Session* session = find(params["sessionId"].text());
    if (session == nullptr) return;
    const Json::Array& events = result["events"].items();
    const Json& reached = events.empty() ? params["afterSeq"] : events.back()["event"]["seq"];
    session->opened = true;
    session->lastSeq = std::max(session->lastSeq, reached.integer());
  }
}

Task<> FollowedSessions::catchUp(Ask ask) {
  std::erase_if(sessions_, [](const auto& entry) { return entry.second.mayBeForgotten(); });
  std::vector<std::string> behind;
  behind.reserve(sessions_.size());
  for (auto& [sessionId, session] : sessions_) {
    // It is still set if the last connection was lost before this was done.
    if (!session.announced) session.lastEnd = nullptr;
    session.announced = 0;
    behind.push_back(sessionId);
  }
  for (const std::string& sessionId : behind) {
    std::string failure;
    try {
      co_await replay(ask, sessionId);
    } catch (const Cancelled&) {
      throw;
    } catch (const Failure& refused) {
      failure = refused.what();
    }
    settle(sessionId, failure);
  }
}

Task<> FollowedSessions::replay(const Ask& ask, std::string sessionId) {
  for (bool more = true; more;) {
    Json params{{"sessionId", sessionId}, {"afterSeq", sessions_[sessionId].lastSeq}};
    Json page = co_await ask("session/attach", std::move(params));
    Session& session = sessions_[sessionId];
    const int64_t before = session.lastSeq;
    for (Json& item : page.edit("events").editItems()) {
      if (item["event"]["seq"].integer() > session.lastSeq)
        deliver(session, std::move(item.set("sessionId", sessionId)));
    }
    session.replayedTo = session.lastSeq;
    const int64_t announced = std::exchange(session.announced, 0).value_or(0);
    more = (page["more"].boolean() && session.lastSeq > before) || announced > session.lastSeq;
  }
}

/// The new server tells nothing of what the old one did as it ended.
void FollowedSessions::settle(const std::string& sessionId, const std::string& failure) {
  Session& session = sessions_[sessionId];
  session.announced.reset();
  const auto fail = [&](std::string& turnId, const std::string& message) {
    if (turnId.empty()) return;
    notify_("session/failed", {{"sessionId", sessionId}, {"turnId", turnId}, {"message", message}});
    turnId.clear();
  };
  if (!failure.empty()) {
    const std::string message =
        fmt::format("Session {} could not be opened again after the connection was lost. {}",
                    sessionId, failure);
    notify_("window/showMessage", lsp::messageParams(lsp::MessageType::error, message));
    if (!session.openTurn.empty()) session.lastEnd = "error";
    fail(session.openTurn, message);
  } else if (!session.lastEnd.isNull() && session.lastEnd != "completed") {
    notify_("window/showMessage",
            lsp::messageParams(lsp::MessageType::warning,
                               "The lost connection stopped a turn. What it did is kept, and "
                               "another prompt goes on from there."));
  }
  // It goes on if another window on that machine holds the session.
  const bool busy = !session.openTurn.empty();
  if (!busy)
    fail(session.promisedTurn, "The connection was lost before your prompt began. Send it again.");
  if (session.title && (busy || session.shownBusy || !session.lastEnd.isNull())) {
    const char* state = session.openQuestions > 0 ? "waiting" : "working";
    Json params{
        {"sessionId", sessionId}, {"title", session.title}, {"state", busy ? state : "idle"}};
    if (!busy && !session.lastEnd.isNull()) params.set("ended", session.lastEnd);
    session.shownBusy = busy;
    notify_("session/state", std::move(params));
  }
  if (!failure.empty()) sessions_.erase(sessionId);
}

}  // namespace lockstep::via
