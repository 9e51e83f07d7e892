#include "server/extensions/hooks/extension_api.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "server/extensions/foreign_text.hpp"

namespace lockstep::extensions {
namespace {

constexpr size_t maxNoticesPerTurn = 32;
constexpr size_t maxQuestionsPerRequest = 8;
constexpr size_t mostToolPatterns = 1024;
constexpr size_t longestShownText = 2000;
constexpr std::chrono::minutes answerTimeout{30};

std::vector<std::string> toolPatterns(const JsonReader& list) {
  if (list.json().items().size() > mostToolPatterns) list.reject("takes at most 1024 items");
  return list.optionalTexts();
}

Task<Json> emptyResult() { co_return Json::object(); }

/// For a method with no result, which an extension may send with or without an id.
void onRequestOrNotification(protocol::Peer& peer, const std::string& method,
                             const protocol::Peer::NotificationHandler& handler) {
  peer.onNotification(method, handler);
  peer.onRequest(method, [handler](const JsonReader& params, auto) {
    handler(params);
    return emptyResult();
  });
}

}  // namespace

void ExtensionApi::serve(protocol::Peer& peer) {
  peer.onRequest("ui.ask", [this](const JsonReader& params, auto) { return ask(params); });
  onRequestOrNotification(peer, "ui.notify", [this](const JsonReader& params) { notify(params); });
  onRequestOrNotification(peer, "session.tools",
                          [this](const JsonReader& params) { restrictTools(params); });
}

void ExtensionApi::beginTurn(call::SessionContext& session) {
  SessionState& state = (*sessions_)[session.id()];
  state.session = &session;
  state.notices = 0;
}

void ExtensionApi::beginRequest(call::SessionContext& session, std::string callId,
                                async::Deadline& deadline) {
  request_ = {&session, std::move(callId), &deadline};
}

Task<> ExtensionApi::endRequest() {
  request_.deadline->stop();
  const async::Mutex::Guard withdrawn = co_await asking_.lock();
  request_ = {};
  changed_.notify();
}

ExtensionApi::SessionState& ExtensionApi::sessionOf(const JsonReader& params) {
  const bool implied = request_.session != nullptr && !params["sessionId"].present();
  const auto found = sessions_->find(implied ? request_.session->id() : params["sessionId"].text());
  if (found == sessions_->end()) params["sessionId"].reject("is not an open session");
  return found->second;
}

void ExtensionApi::notify(const JsonReader& params) {
  SessionState& state = sessionOf(params);
  const JsonReader level = params["level"];
  const size_t levelIndex = level.present() ? level.oneOf({"info", "warning", "error"}) : 0;
  const std::string message = plainLine(params["message"].text(), longestShownText);
  if (++state.notices > maxNoticesPerTurn) {
    throw Failure(Fault::tooLarge, fmt::format("At most {} notices in a turn.", maxNoticesPerTurn));
  }
  state.session->notice(static_cast<call::Level>(levelIndex),
                        fmt::format("{} says: {}", spec_.label(), message));
}

void ExtensionApi::restrictTools(const JsonReader& params) {
  SessionState& state = sessionOf(params);
  std::optional<std::vector<std::string>> only;
  if (params["only"].present()) only = toolPatterns(params["only"]);
  state.without = toolPatterns(params["without"]);
  state.only = std::move(only);
}

Task<Json> ExtensionApi::ask(const JsonReader& params) {
  if (request_.session == nullptr || sessionOf(params).session != request_.session) {
    throw Failure(Fault::denied, "Ask only while a hook or a tool of yours runs for that session.");
  }
  if (asking_.locked() || ++request_.questions > maxQuestionsPerRequest) {
    throw Failure(Fault::tooLarge,
                  fmt::format("Ask one question at a time, and at most {} in a request.",
                              maxQuestionsPerRequest));
  }
  call::Question question;
  question.callId = request_.callId;
  question.title = fmt::format("{} asks: {}", spec_.label(),
                               plainLine(params["question"].text(), longestShownText));
  question.choices = {{call::Answer::allow, "Yes"}, {call::Answer::deny, "No"}};
  question.extension = spec_.name;

  const async::Mutex::Guard alone = co_await asking_.lock();
  changed_.notify();
  async::Deadline& deadline = *request_.deadline;
  deadline.restart(answerTimeout);
  const ScopeExit resume([&] { deadline.restart(spec_.timeout); });
  const call::Consent consent = co_await request_.session->ask(question, deadline.token());
  Json answer{{"yes", consent.allowed()}, {"reason", consent.reason}};
  co_return answer;
}

bool ExtensionApi::allows(const call::SessionContext& session, const std::string& tool) const {
  const auto found = sessions_->find(session.id());
  if (found == sessions_->end()) return true;
  const auto names = [&](const std::vector<std::string>& patterns) {
    return std::any_of(patterns.begin(), patterns.end(),
                       [&](const std::string& pattern) { return matchesWildcard(pattern, tool); });
  };
  const SessionState& state = found->second;
  return (!state.only || names(*state.only)) && !names(state.without);
}

}  // namespace lockstep::extensions
