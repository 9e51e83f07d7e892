#include "server/via/followed_sessions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "base/failure.hpp"
#include "server/front/lsp/window.hpp"

namespace lockstep::via {

FollowedSessions::Session* FollowedSessions::find(const std::string& sessionId) {
  constexpr size_t longestId = 128;
  if (sessionId.empty() || sessionId.size() > longestId) return nullptr;
  if (sessions_.size() >= most && !sessions_.contains(sessionId)) {
    std::erase_if(sessions_, [](const auto& entry) {
      return !entry.second.opened && entry.second.openTurn.empty();
    });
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
    session->state = {{"title", firstLine(params["title"].text(), longestTitle)},
                      {"busy", params["state"] != "idle"}};
  }
  if (method == "session/failed") session->openTurn.clear();
  if (!session->announced || method == "session/failed") notify_(method, std::move(params));
}

void FollowedSessions::deliver(Session& session, Json params) {
  constexpr size_t longestWord = 128;
  const Json& event = params["event"];
  session.lastSeq = std::max(session.lastSeq, event["seq"].integer());
  if (event["type"] == "turn.finished") {
    session.openTurn.clear();
    session.lastEnd = firstLine(event["data"]["reason"].text(), longestWord);
  } else if (event["type"] == "turn.started") {
    session.openTurn = firstLine(event["turnId"].text(), longestWord);
  }
  notify_("session/event", std::move(params));
}

void FollowedSessions::noteAnswer(std::string_view method, const Json& params, const Json& result) {
  if (method == "session/close" || method == "session/delete") {
    sessions_.erase(params["sessionId"].text());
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
  std::erase_if(sessions_, [](const auto& entry) {
    return !entry.second.opened && entry.second.openTurn.empty();
  });
  std::vector<std::pair<std::string, bool>> behind;
  behind.reserve(sessions_.size());
  for (auto& [sessionId, session] : sessions_) {
    session.announced = 0;
    behind.emplace_back(sessionId, !session.openTurn.empty());
  }
  for (const auto& [sessionId, wasWorking] : behind) {
    std::string failure;
    try {
      co_await replay(ask, sessionId);
    } catch (const Cancelled&) {
      throw;
    } catch (const Failure& refused) {
      failure = refused.what();
    }
    settle(sessionId, wasWorking, failure);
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
void FollowedSessions::settle(const std::string& sessionId, bool wasWorking,
                              const std::string& failure) {
  Session& session = sessions_[sessionId];
  session.announced.reset();
  if (!failure.empty()) {
    const std::string message =
        fmt::format("Session {} could not be opened again after the connection was lost. {}",
                    sessionId, failure);
    notify_("window/showMessage", lsp::messageParams(lsp::MessageType::error, message));
    if (!session.openTurn.empty()) {
      notify_("session/failed",
              {{"sessionId", sessionId}, {"turnId", session.openTurn}, {"message", message}});
    }
    session.openTurn.clear();
    session.lastEnd = "error";
  } else if (wasWorking && session.openTurn.empty() && session.lastEnd != "completed") {
    notify_("window/showMessage",
            lsp::messageParams(lsp::MessageType::warning,
                               "The lost connection stopped a turn. What it did is kept, and "
                               "another prompt goes on from there."));
  }
  if (!session.state.isNull() && (wasWorking || session.state["busy"].boolean())) {
    const bool busy = !session.openTurn.empty();
    Json params{{"sessionId", sessionId},
                {"title", session.state["title"]},
                {"state", busy ? "working" : "idle"}};
    if (!busy && !session.lastEnd.isNull()) params.set("ended", session.lastEnd);
    session.state.set("busy", busy);
    notify_("session/state", std::move(params));
  }
  if (!failure.empty()) sessions_.erase(sessionId);
}

}  // namespace lockstep::via
