#include "server/session/recovery.hpp"

#include <algorithm>

#include "server/agent/conversation.hpp"
#include "server/agent/pipeline.hpp"
#include "server/review/review.hpp"

namespace lockstep::session {
namespace {

struct OpenCall {
  std::string callId;
  /// The data of its `tool.requested`, if that is still to be logged.
  Json unlogged;
};

struct OpenWork {
  std::vector<OpenCall> calls;
  std::vector<std::string> approvals;

  void apply(const events::Event& event) {
    const Json& data = event.data;
    const auto known = std::find_if(calls.begin(), calls.end(), [&](const OpenCall& call) {
      return call.callId == data["callId"].text();
    });
    if (event.type == "model.message") {
      for (const Json& call : data["toolCalls"].items()) {
        const std::string& callId = agent::callIdOf(call);
        calls.push_back(
            {callId,
             {{"callId", callId}, {"name", call["name"]}, {"arguments", call["arguments"]}}});
      }
    } else if (event.type == "tool.requested") {
      if (known == calls.end()) {
        calls.push_back({data["callId"].text(), nullptr});
      } else {
        known->unlogged = nullptr;
      }
    } else if (event.type == "tool.finished") {
      if (known != calls.end()) calls.erase(known);
    } else if (event.type == "approval.requested") {
      approvals.push_back(data["approvalId"].text());
    } else {
      std::erase(approvals, data["approvalId"].text());
    }
  }
};

}  // namespace

void closeOpenCalls(Recorder& session, Fault fault) {
  const journal::Log& log = session.log();
  const std::vector<std::string> types = {"model.message", "tool.requested", "tool.finished",
                                          "approval.requested", "approval.resolved"};
  // Only the last step can be open.
  const int64_t start = std::max(log.lastSeqOf("turn.started"), log.lastSeqOf("model.message") - 1);
  OpenWork open;
  for (const journal::Line& line : log.linesAfter(start, types)) open.apply(log.readEvent(line));

  for (const std::string& id : open.approvals) {
    session.recordClosing("approval.resolved", {{"approvalId", id}, {"decision", "cancelled"}});
  }
  for (OpenCall& call : open.calls) {
    const bool started = call.unlogged.isNull();
    if (!started) session.recordClosing("tool.requested", std::move(call.unlogged));
    const Failure failure(
        fault, started ? "The call was interrupted, and may have done all, part or none of its "
                         "work. It was not run again: check its effects before you repeat it."
                       : "The turn ended before this call started. Nothing was done.");
    session.recordClosing("tool.finished",
                          {{"callId", call.callId}, {"result", agent::failedResult(failure)}});
  }
}

Task<> finishInterruptedTurn(Recorder& session) {
  const journal::Log& log = session.log();
  const int64_t started = log.lastSeqOf("turn.started");
  if (started <= log.lastSeqOf("turn.finished")) co_return;
  session.resumeTurn(log.readEvent(log.line(started)).turnId);
  closeOpenCalls(session, Fault::interrupted);
  std::string diff;
  try {
    diff = co_await session.project().review().finishTurn(session);
  } catch (const Failure& failure) {
    session.notice(call::Level::warning, failure.what());
  }
  const Failure interrupted(Fault::interrupted, "Lockstep stopped in the middle of this turn.");
  Json data{{"reason", "error"}, {"diff", diff}, {"error", agent::errorOf(interrupted)}};
  co_await session.finishTurn(std::move(data));
}

}  // namespace lockstep::session
