#include "server/api/subagent_turn.hpp"

#include <fmt/format.h>

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "server/agent/spending.hpp"

namespace lockstep::api {
namespace {

/// It is answered once the turn has ended, so the turn cannot outlive its parent's connection.
constexpr const char* delegateRequest = "window/delegate";
constexpr const char* termsRequest = "window/terms";
constexpr std::chrono::seconds remoteCancelPatience{10};

/// Not by `Sessions::get`, which waits for any close: the parent's would be waiting for this.
std::shared_ptr<session::Session> heldChild(session::Sessions& sessions, const JsonReader& params) {
  if (auto child = sessions.find(params["sessionId"].text())) return child;
  throw Cancelled();
}

Task<Json> takeTerms(session::Sessions& sessions, const JsonReader& params,
                     const std::stop_token& /*stop*/) {
  const std::shared_ptr<session::Session> child = heldChild(sessions, params);
  if (!child->answersParent()) co_return nullptr;  // Its turn has just ended.
  const std::shared_ptr<void> inUse = child->use();
  co_await child->recorder().follow(events::decode<session::Terms>(params["terms"].json()));
  co_return nullptr;
}

Task<Json> runForParent(session::Sessions& sessions, const JsonReader& params,
                        std::stop_token stop) {
  const std::shared_ptr<session::Session> child = heldChild(sessions, params);
  const auto terms = events::decode<session::Terms>(params["terms"].json());
  co_await child->answerParent(params["prompt"].text(), terms, stop);
  co_return nullptr;
}

Task<> rethrowIn(std::exception_ptr error) {
  std::rethrow_exception(error);
  co_return;
}

}  // namespace

void SubagentTurn::serve(Windows& windows, session::Sessions& sessions) {
  windows.router().addOwn(delegateRequest, std::bind_front(runForParent, std::ref(sessions)));
  windows.router().addOwn(termsRequest, std::bind_front(takeTerms, std::ref(sessions)));
}

SubagentTurn::SubagentTurn(Host& host, Windows& windows, session::Sessions& sessions,
                           session::Recorder& parent, events::SubagentStarted child)
    : host_(host),
      windows_(windows),
      sessions_(sessions),
      parent_(parent),
      child_(std::move(child)) {}

Task<call::Subagents::Report> SubagentTurn::run(std::string prompt, std::stop_token stop) {
  parent_.record(child_);
  try {
    co_await parent_.sync();
    co_await work(std::move(prompt), stop);
  } catch (const std::exception& error) {
    failure_ = events::Error::of(error);
  }
  if (failure_ && failure_->code == faultName(Fault::interrupted)) {
    failure_->message = "Its draft's process stopped.";
  } else if (failure_ && !ending_) {
    co_await awaitRemoteCancel();
  }
  if (!ending_) co_await readRest();
  co_return co_await report(stop);
}

Task<> SubagentTurn::work(std::string prompt, std::stop_token stop) {
  const async::ScopeBody body = [&](async::TaskScope& scope) -> Task<> {
    const session::Terms first = co_await terms();
    scope_ = &scope;
    const ScopeExit ended([this] { scope_ = nullptr; });
    const Subscription following = host_.subscribe(child_.sessionId, 0, *this);
    // A question is only put to the user if it comes after this.
    co_await following.caughtUp(scope.token());
    scope.spawn(keepTerms(first, scope.token()));
    Json params{{"sessionId", child_.sessionId}, {"terms", events::encode(first)}};
    params.set("prompt", std::move(prompt));
    co_await windows_.router().call(delegateRequest, std::move(params), scope.token());
  };
  co_await async::withScope(stop, body);
}

Task<session::Terms> SubagentTurn::terms() {
  const policy::Grants* grants = co_await parent_.grants();
  co_return session::Terms{{child_.sessionId, parent_.id(), parent_.mode(), !child_.draft},
                           grants->forSession(),
                           agent::spentInTurn(parent_.log()).cost - spent_.cost};
}

/// If they cannot be delivered, the child is cancelled.
Task<> SubagentTurn::keepTerms(session::Terms sent, std::stop_token stop) {
  // After the request that has the first ones.
  co_await async::yield();
  while (true) {
    const session::Terms now = co_await terms();
    if (now == sent) {
      co_await parent_.untilNextEvent(stop);
      continue;
    }
    sent = now;
    Json params{{"sessionId", child_.sessionId}, {"terms", events::encode(now)}};
    co_await windows_.router().call(termsRequest, std::move(params), stop);
  }
}

/// A request to another process ends as soon as it is stopped, and the turn there a little later.
Task<> SubagentTurn::awaitRemoteCancel() {
  if (!windows_.attachment(child_.sessionId)) co_return;
  const async::Deadline patience(std::stop_token(), remoteCancelPatience);
  Json params{{"sessionId", child_.sessionId}};
  try {
    co_await windows_.router().call("session/cancel", std::move(params), patience.token());
  } catch (const Failure&) {
    co_return;  // Its turn ends with the connection, at the latest.
  }
}

/// What was still on its way when the request ended.
Task<> SubagentTurn::readRest() {
  const Path folder = sessions_.project().paths().sessions() / child_.sessionId;
  try {
    const events::LogLink end = co_await async::offload([&] { return session::endOfLog(folder); });
    while (!ending_ && link_.length < end.length) {
      const session::EventPage page =
          co_await sessions_.read(child_.sessionId, link_.length, end.length - link_.length);
      if (page.events.empty()) break;
      for (const auto& item : page.events) note(item.logged.event, item.logged.entry.hash);
    }
  } catch (const Failure& failure) {
    parent_.notice(events::Level::warning,
                   fmt::format("The end of a sub-agent's log was not read. {}", failure.what()));
  }
}

Task<call::Subagents::Report> SubagentTurn::report(std::stop_token stop) {
  call::Subagents::Report result{.sessionId = child_.sessionId};
  if (ending_) {
    const events::Event whole = co_await host_.restore(child_.sessionId, std::move(*ending_));
    result.ending = events::decode<events::TurnFinished>(whole.data);
  } else {
    result.ending.reason = events::TurnEnd::cancelled;
  }
  // A failure on this side shows at the child as a cancel.
  if (result.ending.reason == events::TurnEnd::cancelled && !stop.stop_requested() && failure_ &&
      failure_->code != faultName(Fault::cancelled)) {
    result.ending.reason = events::TurnEnd::error;
    result.ending.error = failure_;
  }
  const events::Event said = co_await host_.restore(child_.sessionId, std::move(lastWords_));
  result.text = trim(events::decode<events::ModelMessage>(said.data).text);

  events::SubagentFinished finished{child_.callId, child_.sessionId, result.ending.reason, link_};
  if (!spent_.incomplete) finished.cost = spent_.cost;
  parent_.recordClosing(std::move(finished));
  co_return result;
}

void SubagentTurn::onEvent(const Delivery& delivery) {
  try {
    note(delivery.event, delivery.hash);
    passOn(delivery.event);
  } catch (const Failure&) {
    // The parent's log cannot be written. That is no failure of the child's append.
    if (scope_ != nullptr) scope_->spawn(rethrowIn(std::current_exception()));
  }
}

void SubagentTurn::onWarning(const std::string& /*sessionId*/, const std::string& message) {
  show(message);
}

void SubagentTurn::note(const events::Event& event, const std::string& hash) {
  if (ending_ || event.seq <= link_.length) return;
  link_ = {event.seq, hash};
  if (const auto usage = event.as<events::ModelUsage>()) {
    spent_ = usage->turn;
    agent::recordSubagentUsage(parent_, *usage, child_.sessionId);
  } else if (const auto call = event.as<events::ToolRequested>()) {
    show(call->wording.title);
  } else if (const auto notice = event.as<events::Notice>()) {
    if (notice->level != events::Level::info) show(notice->message);
  } else if (event.is<events::ModelMessage>()) {
    if (event.data["text"] != "") lastWords_ = event;
  } else if (event.is<events::TurnFinished>()) {
    ending_ = event;
  }
}

void SubagentTurn::show(std::string_view line) {
  parent_.stream(events::DeltaKind::output, fmt::format("{}\n", line), child_.callId);
}

void SubagentTurn::passOn(const events::Event& event) {
  if (scope_ == nullptr || ending_) return;
  const auto withdraw = [this](const std::string& id) {
    if (auto open = asked_.extract(id)) open.mapped().request_stop();
  };
  if (const auto approval = event.as<events::ApprovalRequested>()) {
    scope_->spawn(askApproval(event, asked_[approval->approvalId].get_token(), scope_->token()));
  } else if (const auto answer = event.as<events::ApprovalResolved>()) {
    withdraw(answer->approvalId);
  } else if (const auto asked = event.as<events::QuestionAsked>()) {
    scope_->spawn(askQuestion(*asked, asked_[asked->questionId].get_token(), scope_->token()));
  } else if (const auto resolved = event.as<events::QuestionResolved>()) {
    withdraw(resolved->questionId);
  } else if (const auto added = event.as<events::GrantAdded>()) {
    // The user gave that answer on the parent's session, and so for it.
    if (!added->sessionId || grantsDue_ == 0) return;
    --grantsDue_;
    scope_->spawn(parent_.remember(added->grants, events::Answer::allowSession));
  }
}

Task<> SubagentTurn::askApproval(events::Event event, std::stop_token withdrawn,
                                 std::stop_token stop) {
  async::Deadline either(stop);
  const std::stop_callback onWithdrawn(withdrawn, [&] { either.stop(); });
  event = co_await host_.restore(child_.sessionId, std::move(event));
  auto question = events::decode<events::ApprovalRequested>(event.data);
  const std::string approvalId = question.approvalId;
  question.callId = child_.callId;
  question.title =
      fmt::format("Sub-agent{}: {}", child_.draft ? ", in a draft" : "", question.title);
  question.reason =
      trim(fmt::format("{} Its task: {}", question.reason.value_or(""), child_.title));
  // Front ends would show them in the parent's files.
  if (child_.draft) question.preview.hunks.reset();
  events::Consent consent = co_await parent_.ask(std::move(question), either.token());
  async::throwIfCancelled(either.token());
  if (consent.answer == events::Answer::allowSession) ++grantsDue_;
  try {
    host_.respond(child_.sessionId, approvalId, std::move(consent));
  } catch (const Failure& failure) {
    if (failure.fault() != Fault::notFound) throw;
  }
}

Task<> SubagentTurn::askQuestion(events::QuestionAsked asked, std::stop_token withdrawn,
                                 std::stop_token stop) {
  async::Deadline either(stop);
  const std::stop_callback onWithdrawn(withdrawn, [&] { either.stop(); });
  // The child is still in the middle of asking.
  co_await async::yield();
  const std::string questionId = asked.questionId;
  asked.callId = child_.callId;
  if (asked.source.empty()) asked.source = fmt::format("The sub-agent \"{}\"", child_.title);
  events::QuestionResolved resolved;
  // Whoever could answer may have left since the child started.
  if (parent_.canAskUser()) resolved = co_await parent_.askUser(std::move(asked), either.token());
  try {
    host_.answer(child_.sessionId, questionId, std::move(resolved.answer));
  } catch (const Failure& failure) {
    if (failure.fault() != Fault::notFound) throw;
  }
}

}  // namespace lockstep::api
