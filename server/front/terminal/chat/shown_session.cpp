#include "server/front/terminal/chat/shown_session.hpp"

#include <algorithm>

#include "base/scope_exit.hpp"
#include "server/front/drafts.hpp"
#include "server/front/terminal/chat/questions.hpp"

namespace lockstep::terminal {

Task<Json> ShownSession::request(std::string method, Json params, std::stop_token stop) {
  if (!id_.empty() && !params.contains("sessionId")) params.set("sessionId", id_);
  return front::request(host_, std::move(method), std::move(params), std::move(stop));
}

void ShownSession::leave() {
  subscription_ = {};
  id_.clear();
  queued_.clear();
  stopAsking();
  display_.transcript.endTurn();
  display_.status = {.sandbox = display_.status.sandbox};
  display_.transcript.inDraft = false;
  target_.reset();
  draftMode_.reset();
  attachments = {};
}

void ShownSession::showKind(const std::optional<events::DraftStatus>& draft, bool isSubagent) {
  display_.transcript.inDraft = draft.has_value();
  // A merged draft takes more work as an open one does.
  std::optional<events::DraftStatus> shown = draft;
  if (shown && shown->state == events::DraftState::merged) shown->state = events::DraftState::open;
  display_.status.kind = front::kindOf(shown, isSubagent);
}

void ShownSession::startDraft(std::optional<std::string> target) {
  const std::optional<config::Mode> mode = id_.empty() ? draftMode_ : display_.status.options.mode;
  leave();
  draftMode_ = mode;
  showChosenOptions();
  target_ = std::move(target);
  showKind(events::DraftStatus{.target = target_}, false);
}

void ShownSession::startNew() {
  leave();
  showChosenOptions();
}

void ShownSession::showChosenOptions() {
  const config::Settings& settings = host_.settings();
  events::SessionConfigured& shown = display_.status.options;
  shown = {.mode = settings.mode, .model = settings.model, .effort = settings.effort};
  const JsonReader chosen(options_);
  if (chosen["mode"].present()) shown.mode = events::requireNamed<config::Mode>(chosen["mode"]);
  shown.mode = draftMode_.value_or(shown.mode);
  if (chosen["model"].present()) shown.model = chosen["model"].text();
  shown.effort =
      chosen["effort"].present() ? config::effortNamed(chosen["effort"].text()) : shown.effort;
  display_.refresh();
}

Task<> ShownSession::open(std::string sessionId, bool quietly, std::stop_token stop) {
  const Json params = Json::object().set("sessionId", sessionId).set("limit", 1);
  co_await request("session/attach", params, stop);
  leave();
  display_.draw();
  id_ = std::move(sessionId);
  const api::Summary summary = host_.summaryOf(id_);
  showKind(summary.draft, summary.isSubagent);
  display_.replaying = true;
  const ScopeExit replayed([this] {
    display_.replaying = false;
    display_.refresh();
    tasks_.spawn(askAll());
  });
  subscription_ = host_.subscribe(id_, 0, *this);
  co_await subscription_.caughtUp(stop);
  while (showing_) co_await shown_.wait(stop);
  if (quietly) display_.transcript.takeFinished();
  if (allows && !isDraft() && host_.isAttached(id_)) {
    display_.transcript.say("--allow has no effect here: another window holds this session.",
                            look::yellow);
  }
}

Task<> ShownSession::configure(Json options, std::stop_token stop) {
  if (options.contains("model")) host_.requireModel(options["model"].text());
  if (!id_.empty()) co_await request("session/configure", options, stop);
  for (const auto& [name, value] : options.members()) options_.set(name, value);
  if (options.contains("mode")) draftMode_.reset();
  if (id_.empty()) showChosenOptions();
}

Task<> ShownSession::prompt(std::string text, std::stop_token stop) {
  if (id_.empty()) {
    // Checked first, so that a missing model leaves no empty session behind.
    host_.requireModel(JsonReader(options_)["model"].optionalText());
    Json wanted = options_;
    if (isDraft()) wanted.set("draft", true).setIfPresent("target", target_);
    if (draftMode_) wanted.set("mode", config::modeName(*draftMode_));
    const Json made = co_await request("session/new", wanted, stop);
    id_ = made["sessionId"].text();
    subscription_ = host_.subscribe(id_, 0, *this);
    co_await subscription_.caughtUp(stop);
  }
  Json params = Json::object().set("text", std::move(text)).set("mentions", true);
  if (!attachments.isNull()) params.set("context", attachments);
  co_await request("session/prompt", params, stop);
  attachments = {};
}

Task<> ShownSession::cancel() {
  if (!id_.empty()) co_await request("session/cancel", std::stop_token());
}

void ShownSession::onEvent(const api::Delivery& delivery) {
  if (delivery.sessionId == id_) enqueue(delivery.event);
}

void ShownSession::onDelta(const std::string& sessionId, const events::Delta& delta) {
  if (sessionId == id_) enqueue(delta);
}

void ShownSession::onLogLost(const std::string& /*sessionId*/, const std::string& /*turnId*/,
                             const std::string& message) {
  stopAsking();
  display_.transcript.endTurn();
  display_.transcript.say(message, look::red);
  display_.status.busySince.reset();
  display_.refresh();
}

void ShownSession::onWarning(const std::string& /*sessionId*/, const std::string& message) {
  display_.transcript.say(message, look::yellow);
  display_.refresh();
}

void ShownSession::enqueue(std::variant<events::Event, events::Delta> item) {
  queued_.push_back(std::move(item));
  if (!showing_) tasks_.spawn(showQueued());
}

Task<> ShownSession::showQueued() {
  showing_ = true;
  const ScopeExit done([this] {
    showing_ = false;
    shown_.notify();
    display_.refresh();
  });
  while (!queued_.empty()) {
    auto item = std::move(queued_.front());
    queued_.pop_front();
    if (const auto* delta = std::get_if<events::Delta>(&item)) {
      display_.transcript.show(*delta);
      continue;
    }
    const std::string sessionId = id_;
    try {
      const events::Event event =
          co_await host_.restore(sessionId, std::move(std::get<events::Event>(item)));
      if (sessionId != id_) continue;
      display_.status.note(event);
      // The log leaves out what follows the settings.
      events::SessionConfigured& options = display_.status.options;
      if (!options.model) options.model = host_.settings().model;
      if (!options.effort) options.effort = host_.settings().effort;
      display_.transcript.show(event);
      trackQuestions(event);
      // The diff of an open approval must be seen whole.
      const auto isOpen = [](const Question& one) { return !one.withdrawn.stop_requested(); };
      if (display_.replaying && std::ranges::none_of(questions_, isOpen))
        display_.transcript.keepOnlyRecent();
    } catch (const Failure& failure) {
      display_.transcript.say(failure.what(), look::red);
    }
  }
}

void ShownSession::trackQuestions(const events::Event& event) {
  const bool approval =
      event.is<events::ApprovalRequested>() || event.is<events::ApprovalResolved>();
  const std::string& questionId = event.data[approval ? "approvalId" : "questionId"].text();
  if (event.is<events::ApprovalRequested>() || event.is<events::QuestionAsked>()) {
    questions_.push_back({questionId, event});
    tasks_.spawn(askAll());
  } else if (approval || event.is<events::QuestionResolved>()) {
    for (Question& question : questions_) {
      if (question.id == questionId) question.withdrawn.request_stop();
    }
  } else if (event.is<events::TurnFinished>() && display_.replaying) {
    stopAsking();
  }
}

void ShownSession::stopAsking() {
  for (Question& question : questions_) question.withdrawn.request_stop();
}

Task<> ShownSession::askAll() {
  if (asking_) co_return;
  asking_ = true;
  const ScopeExit done([this] { asking_ = false; });
  for (; !questions_.empty() && !display_.replaying; questions_.pop_front()) {
    try {
      if (!questions_.front().withdrawn.stop_requested()) co_await ask(questions_.front());
    } catch (const Failure& failure) {
      // Otherwise it was withdrawn, or another window answered first.
      if (failure.fault() != Fault::cancelled && failure.fault() != Fault::notFound)
        display_.transcript.say(failure.what(), look::red);
    }
  }
}

Task<> ShownSession::ask(const Question& question) {
  const std::stop_token withdrawn = question.withdrawn.get_token();
  Json params = Json::object().set("sessionId", id_);
  if (const auto asked = question.event.as<events::QuestionAsked>()) {
    const std::optional<std::string> answer = co_await askQuestion(display_, *asked, withdrawn);
    params.set("questionId", question.id).setIfPresent("answer", answer);
    co_await request("question/respond", params, std::stop_token());
    co_return;
  }
  const auto approval = events::decode<events::ApprovalRequested>(question.event.data);
  const std::optional<events::Consent> consent =
      co_await askApproval(display_, approval, withdrawn);
  if (!consent) co_return co_await cancel();
  params.set("approvalId", question.id).set("decision", events::nameOf(consent->answer));
  params.set("reason", consent->reason).setIfPresent("hunks", consent->hunks);
  co_await request("approval/respond", params, std::stop_token());
}

}  // namespace lockstep::terminal
