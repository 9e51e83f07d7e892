#include "server/extensions/hooks/desk.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "protocol/rpc_error.hpp"
#include "server/extensions/foreign_text.hpp"

namespace lockstep::extensions {
namespace {

constexpr size_t mostNoticesInATurn = 32;
constexpr size_t mostQuestionsInAnErrand = 8;
constexpr size_t mostToolPatterns = 1024;
constexpr size_t longestShownText = 2000;
constexpr std::chrono::minutes answerPatience{30};

std::vector<std::string> toolPatterns(const JsonReader& list) {
  if (list.json().items().size() > mostToolPatterns) list.reject("takes at most 1024 items");
  return list.optionalTexts();
}

}  // namespace

void Desk::admit(call::SessionContext& session) {
  Visitor& visitor = sessions_[session.id()];
  visitor.session = &session;
  visitor.notices = 0;
}

void Desk::beginErrand(call::SessionContext& session, std::string callId,
                       async::Deadline& deadline) {
  errand_ = {&session, std::move(callId), &deadline};
}

Task<> Desk::endErrand() {
  errand_.deadline->stop();
  const async::Mutex::Guard withdrawn = co_await asking_.lock();
  errand_ = {};
}

Desk::Visitor& Desk::addressed(const JsonReader& params) {
  const bool implied = errand_.session != nullptr && !params["sessionId"].present();
  const auto found = sessions_.find(implied ? errand_.session->id() : params["sessionId"].text());
  if (found == sessions_.end()) params["sessionId"].reject("is not an open session");
  return found->second;
}

void Desk::handle(const std::string& method, const JsonReader& params) {
  if (method == "ui.notify") {
    notify(params);
  } else if (method == "session.tools") {
    narrow(params);
  } else {
    throw protocol::RpcError(protocol::rpc::methodNotFound,
                             fmt::format("Unknown method {}. An extension may call ui.notify, "
                                         "ui.ask and session.tools.",
                                         plainLine(method, 80)));
  }
}

void Desk::notify(const JsonReader& params) {
  Visitor& visitor = addressed(params);
  const JsonReader level = params["level"];
  const size_t levelIndex = level.present() ? level.oneOf({"info", "warning", "error"}) : 0;
  const std::string message = plainLine(params["message"].text(), longestShownText);
  if (++visitor.notices > mostNoticesInATurn) {
    throw Failure(Fault::tooLarge,
                  fmt::format("At most {} notices in a turn.", mostNoticesInATurn));
  }
  visitor.session->notice(static_cast<call::Level>(levelIndex),
                          fmt::format("{} says: {}", spec_.label(), message));
}

void Desk::narrow(const JsonReader& params) {
  Visitor& visitor = addressed(params);
  std::optional<std::vector<std::string>> only;
  if (params["only"].present()) only = toolPatterns(params["only"]);
  visitor.without = toolPatterns(params["without"]);
  visitor.only = std::move(only);
}

Task<Json> Desk::ask(const JsonReader& params) {
  if (errand_.session == nullptr || addressed(params).session != errand_.session) {
    throw Failure(Fault::denied, "Ask only while a hook or a tool of yours runs for that session.");
  }
  if (asking_.locked() || ++errand_.questions > mostQuestionsInAnErrand) {
    throw Failure(Fault::tooLarge,
                  fmt::format("Ask one question at a time, and at most {} in a request.",
                              mostQuestionsInAnErrand));
  }
  call::Question question;
  question.callId = errand_.callId;
  question.title = fmt::format("{} asks: {}", spec_.label(),
                               plainLine(params["question"].text(), longestShownText));
  question.choices = {{call::Answer::allow, "Yes"}, {call::Answer::deny, "No"}};
  question.details.set("extension", spec_.name);

  const async::Mutex::Guard alone = co_await asking_.lock();
  async::Deadline& deadline = *errand_.deadline;
  deadline.restart(answerPatience);
  const ScopeExit resume([&] { deadline.restart(spec_.timeout); });
  const call::Consent consent = co_await errand_.session->ask(question, deadline.token());
  Json answer{{"yes", consent.allowed()}, {"reason", consent.reason}};
  co_return answer;
}

bool Desk::allows(const call::SessionContext& session, const std::string& tool) const {
  const auto found = sessions_.find(session.id());
  if (found == sessions_.end()) return true;
  const auto names = [&](const std::vector<std::string>& patterns) {
    return std::any_of(patterns.begin(), patterns.end(),
                       [&](const std::string& pattern) { return matchesWildcard(pattern, tool); });
  };
  const Visitor& visitor = found->second;
  return (!visitor.only || names(*visitor.only)) && !names(visitor.without);
}

}  // namespace lockstep::extensions
