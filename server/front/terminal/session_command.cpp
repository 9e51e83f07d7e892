#include "server/front/terminal/session_command.hpp"

#include <fmt/format.h>

#include "server/events/unattended.hpp"
#include "server/front/requests.hpp"
#include "server/front/root_names.hpp"

namespace lockstep::terminal {
namespace {

std::string unattendedDenial(const events::ApprovalRequested& question) {
  const std::string options = question.permissions.asOptions();
  std::string otherWay = options.empty() ? ", or allow it in the settings" : ", or with " + options;
  std::string cause;
  // What cannot be allowed for a session, such as a protected path, asks whatever is set.
  if (question.choices.size() <= 2 && question.preview.diff) {
    otherWay.clear();
    cause = question.reason.value_or("") + " ";
  }
  return fmt::format("Denied, as there is no terminal to ask at: {}. {}Run this at a terminal{}.",
                     question.title, cause, otherWay);
}

}  // namespace

void printJsonLine(std::string line) {
  line += '\n';
  std::fwrite(line.data(), 1, line.size(), stdout);
  std::fflush(stdout);
}

SessionCommand::SessionCommand(const config::Paths& paths, const config::Settings& settings,
                               const Path& root)
    : host_(paths, settings, front::namesOfRoot(root)) {
  host_.subscribeToAll(*this);
}

void SessionCommand::onEvent(const api::Delivery& delivery) {
  const events::Event& event = delivery.event;
  const std::string& sessionId = delivery.sessionId;
  const auto open = [&](const std::string& id) { return questions_[{sessionId, id}].get_token(); };
  const auto withdraw = [&](const std::string& id) {
    if (auto question = questions_.extract({sessionId, id})) question.mapped().request_stop();
  };
  show(delivery);
  if (const auto question = event.as<events::ApprovalRequested>()) {
    background_.spawn(approve(sessionId, event, open(question->approvalId)));
  } else if (const auto resolved = event.as<events::ApprovalResolved>()) {
    withdraw(resolved->approvalId);
  } else if (const auto asked = event.as<events::QuestionAsked>(); asked && asker_) {
    background_.spawn(answer(sessionId, *asked, open(asked->questionId)));
  } else if (const auto closed = event.as<events::QuestionResolved>()) {
    withdraw(closed->questionId);
  } else if (const auto turn = event.as<events::TurnFinished>()) {
    endings_[sessionId].byTurn.emplace(event.turnId, *turn);
  }
  noteChange();
  if (out_.broken() && !interrupted()) interrupt();
}

void SessionCommand::onLogLost(const std::string& sessionId, const std::string& /*turnId*/,
                               const std::string& message) {
  endings_[sessionId].lost = message;
  noteChange();
}

void SessionCommand::onClosed(const std::string& sessionId) {
  std::optional<std::string>& lost = endings_[sessionId].lost;
  if (!lost) lost = "The session was closed before its turn ended.";
  std::erase_if(questions_, [&](const auto& question) {
    if (question.first.first != sessionId) return false;
    std::stop_source(question.second).request_stop();
    return true;
  });
  noteChange();
}

void SessionCommand::onWarning(const std::string& sessionId, const std::string& message) {
  errors_.line(labelOf(sessionId) + message, Style::yellow);
}

void SessionCommand::noteChange() {
  changed_.notify();
  onChange();
}

Task<Json> SessionCommand::request(std::string method, Json params) {
  return front::request(host_, std::move(method), std::move(params), interruption());
}

Task<Json> SessionCommand::requestTurn(std::string method, Json params) {
  const Endings& endings = endings_[params["sessionId"].text()] = {};
  Json result = co_await request(std::move(method), std::move(params));
  while (endings.byTurn.empty() && !endings.lost) co_await changed_.wait(interruption());
  co_return result;
}

Task<events::TurnFinished> SessionCommand::follow(std::string sessionId, Task<std::string> start) {
  if (interrupted()) co_return events::TurnFinished{events::TurnEnd::cancelled};
  const Endings& endings = endings_[sessionId] = {};
  const auto cancel = [&] { background_.spawn(host_.cancel(sessionId)); };
  const std::stop_callback onInterrupt(interruption(), cancel);
  const std::string turnId = co_await start;
  if (turnId.empty()) co_return events::TurnFinished{events::TurnEnd::completed};
  // The first cancel may have come before the turn.
  if (interrupted()) cancel();
  while (!endings.byTurn.contains(turnId)) {
    if (endings.lost)
      co_return events::TurnFinished{events::TurnEnd::error,
                                     events::Error{.message = *endings.lost}};
    co_await changed_.wait();
  }
  co_return endings.byTurn.at(turnId);
}

Task<> SessionCommand::shutdown() {
  shuttingDown_ = true;
  noteChange();
  co_await host_.shutdown();
  for (auto& [ids, withdrawn] : std::exchange(questions_, {})) withdrawn.request_stop();
  co_await background_.join();
}

void SessionCommand::interrupt() {
  // The commands die with this process, and the log is mended when it is next opened.
  if (!interruption_.request_stop()) std::_Exit(exitCancelled);
}

Task<> SessionCommand::approve(std::string sessionId, events::Event event,
                               std::stop_token withdrawn) {
  event = co_await host_.restore(sessionId, std::move(event));
  auto question = events::decode<events::ApprovalRequested>(event.data);
  if (withdrawn.stop_requested()) co_return;
  const async::Mutex::Guard alone = co_await asking_.lock(withdrawn);
  const std::string label = labelOf(sessionId);
  events::Consent consent{.answer = events::Answer::deny,
                          .reason = std::string(events::nobodyToAsk)};
  if (asker_) {
    if (!label.empty()) errors_.line(label + "asks:", Style::bold);
    consent = co_await asker_->ask(question, withdrawn);
  } else {
    errors_.line(label + unattendedDenial(question), Style::yellow);
  }
  host_.respond(sessionId, question.approvalId, std::move(consent));
}

Task<> SessionCommand::answer(std::string sessionId, events::QuestionAsked asked,
                              std::stop_token withdrawn) {
  const async::Mutex::Guard alone = co_await asking_.lock(withdrawn);
  const bool isOwn = asked.source == events::QuestionAsked::ownSource;
  if (isOwn && ownAnswers_.contains(asked.question)) {
    host_.answer(sessionId, asked.questionId, ownAnswers_.at(asked.question));
    co_return;
  }
  if (const std::string label = labelOf(sessionId); !label.empty() && !isOwn)
    errors_.line(label + "asks:", Style::bold);
  std::optional<std::string> given = co_await asker_->ask(asked, withdrawn);
  if (isOwn) ownAnswers_[asked.question] = given;
  host_.answer(sessionId, asked.questionId, std::move(given));
}

}  // namespace lockstep::terminal
