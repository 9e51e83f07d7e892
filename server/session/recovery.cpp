#include "server/session/recovery.hpp"

#include <algorithm>

#include "base/async/loop.hpp"
#include "server/agent/wording.hpp"
#include "server/review/history.hpp"
#include "server/review/turn_changes.hpp"

namespace lockstep::session {
namespace {

struct OpenCall {
  std::string callId;
  /// Set if its `tool.requested` is still to be logged.
  std::optional<events::RequestedCall> unlogged;
};

struct OpenWork {
  std::vector<OpenCall> calls;
  std::vector<std::string> approvals;
  std::vector<std::string> questions;

  void apply(const events::Event& event) {
    const auto find = [&](const std::string& callId) {
      return std::ranges::find(calls, callId, &OpenCall::callId);
    };
    if (const auto reply = event.as<events::ModelMessage>()) {
      for (const events::RequestedCall& call : reply->toolCalls)
        calls.push_back({call.callId(), call});
    } else if (const auto requested = event.as<events::ToolRequested>()) {
      if (const auto known = find(requested->callId); known != calls.end()) {
        known->unlogged.reset();
      } else {
        calls.push_back({requested->callId});
      }
    } else if (const auto finished = event.as<events::ToolFinished>()) {
      if (const auto known = find(finished->callId); known != calls.end()) calls.erase(known);
    } else if (const auto asked = event.as<events::ApprovalRequested>()) {
      approvals.push_back(asked->approvalId);
    } else if (const auto answered = event.as<events::ApprovalResolved>()) {
      std::erase(approvals, answered->approvalId);
    } else if (const auto question = event.as<events::QuestionAsked>()) {
      questions.push_back(question->questionId);
    } else if (const auto resolved = event.as<events::QuestionResolved>()) {
      std::erase(questions, resolved->questionId);
    }
  }
};

}  // namespace

void closeOpenCalls(Recorder& session, Fault fault) {
  using namespace events;
  const journal::Log& log = session.log();
  const auto types = typesOf<ModelMessage, ToolRequested, ToolFinished, ApprovalRequested,
                             ApprovalResolved, QuestionAsked, QuestionResolved>();
  // Only the last step can be open.
  const int64_t start =
      std::max(log.lastSeqOf(TurnStarted::type), log.lastSeqOf(ModelMessage::type) - 1);
  OpenWork open;
  for (const journal::Line& line : log.linesAfter(start, types)) open.apply(log.readEvent(line));

  for (const std::string& id : open.approvals) session.recordClosing(ApprovalResolved{id});
  for (const std::string& id : open.questions) session.recordClosing(QuestionResolved{id});
  for (const auto& [callId, unlogged] : open.calls) {
    if (unlogged) {
      const CallWording wording = agent::wordCall(session.project().builtInTools(), unlogged->name,
                                                  unlogged->arguments, session.redactor());
      session.recordClosing(ToolRequested{callId, unlogged->name, unlogged->arguments, wording});
    }
    const Json result = failedResult(Failure(
        fault, unlogged ? "The turn ended before this call started. Nothing was done."
                        : "The call was interrupted, and may have done all, part or none of its "
                          "work. It was not run again: check its effects before you repeat it."));
    const Content shown = {{.text = call::ResultText(result).finish()}};
    session.recordClosing(ToolFinished{callId, result, shown, agent::wordResult(nullptr, result)});
  }
}

namespace {

/// Whether the log ends in the middle of a turn.
bool resumeLastTurn(Recorder& session) {
  const journal::Log& log = session.log();
  const int64_t started = log.lastSeqOf(events::TurnStarted::type);
  const bool unfinished = started > log.lastSeqOf(events::TurnFinished::type);
  if (unfinished) session.resumeTurn(log.readEvent(log.line(started)).turnId);
  return unfinished;
}

events::TurnFinished interruptTurn(Recorder& session) {
  closeOpenCalls(session, Fault::interrupted);
  if (auto reply = UnfinishedReply(session.folder()).takeLeftOver(session.log()))
    session.recordClosing(std::move(*reply));
  const Failure interrupted(Fault::interrupted, "Lockstep stopped in the middle of this turn.");
  return {events::TurnEnd::error, events::Error::of(interrupted)};
}

}  // namespace

Task<> abandonInterruptedTurn(Recorder& session) {
  if (!resumeLastTurn(session)) co_return;
  co_await finishInterruptedSubagents(session);
  events::TurnFinished ending = interruptTurn(session);
  co_await session.finishTurn(std::move(ending));
}

Task<events::TurnChanges> loggedChanges(Recorder& session, const Elsewhere* elsewhere) {
  const review::History history = co_await review::History::load(session);
  const review::History::Track* turn = history.find(session.turnId(), false);
  if (turn == nullptr) co_return events::TurnChanges();
  const workspace::Roots roots = session.view().files.roots();
  checkpoints::Store& store = session.view().review.store();
  const auto list = [&] {
    if (elsewhere == nullptr) return review::turnChangesOf(turn->changes, store, roots);
    return review::turnChangesOf(elsewhere->thoseThatCameHome(turn->changes), store, roots);
  };
  co_return co_await async::offload(list);
}

Task<> finishInterruptedTurn(Recorder& session, const Elsewhere* elsewhere) {
  const bool unfinished = resumeLastTurn(session);
  co_await session.view().files.writer.logUnlogged(session);
  if (!unfinished) co_return;
  co_await finishInterruptedSubagents(session);
  events::TurnFinished ending = interruptTurn(session);
  try {
    co_await session.view().review.finishTurn(session);
    // Only the log knows what the turn changed in the process that stopped.
    ending.changes = co_await loggedChanges(session, elsewhere);
  } catch (const Failure& failure) {
    session.notice(call::Level::warning, failure.what());
  }
  co_await session.finishTurn(std::move(ending));
}

}  // namespace lockstep::session
