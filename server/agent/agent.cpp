#include "server/agent/agent.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/async/scope.hpp"
#include "server/agent/coercion.hpp"
#include "server/agent/compaction.hpp"
#include "server/agent/images.hpp"
#include "server/agent/instructions.hpp"
#include "server/agent/model_view.hpp"
#include "server/agent/offer.hpp"
#include "server/agent/situation.hpp"
#include "server/agent/spending.hpp"
#include "server/agent/wording.hpp"
#include "server/model/models.hpp"

namespace lockstep::agent {
namespace {

using call::DeltaKind;
using call::Level;

constexpr int overflowRecoveries = 2;
constexpr int compactionsInARow = 4;
constexpr int64_t leastUsefulRoomTokens = 400;

Task<> runInto(CallOutcome& outcome, Task<CallOutcome> call) { outcome = co_await call; }

bool changesNothing(const call::Toolset& toolset, const CallRequest& call) {
  const call::Tool* tool = findTool(toolset, call.name);
  return tool != nullptr && tool->spec().readOnly;
}

}  // namespace

Task<> Agent::answer(std::stop_token stop) {
  const Topics topics = co_await topicsOfTurn(session_, stop);
  const int64_t maxSteps = session_.settings().maxSteps;
  std::vector<std::string> touched;
  RepeatGuard guard;
  FlawGuard flaws;
  int compactions = 0;
  co_await catchUp();
  for (int64_t count = 0; count < maxSteps; ++count) {
    co_await session_.awaitReader(stop);
    requireBudget(session_);
    const Step step = co_await prepareStep(topics, stop);
    co_await brief(step);
    co_await addInstructions(std::exchange(touched, {}), stop);
    const bool compacted = co_await makeRoom(step, stop);
    compactions = compacted ? compactions + 1 : 0;
    if (compactions == compactionsInARow) {
      throw LimitReached(fmt::format(
          "The context had to be compacted {} steps in a row, so the work cannot get ahead. Choose "
          "a model with a larger context window.",
          compactions));
    }

    const Move move = co_await requestReplyThatFits(step, stop);
    const std::vector<CallRequest>& calls = move.calls;
    const std::vector<CallOutcome> outcomes = co_await runCalls(calls, step.toolset, stop);
    for (size_t index = 0; index < calls.size(); ++index) {
      guard.addCall(calls[index].name, calls[index].arguments, outcomes[index].result);
      touched.insert(touched.end(), outcomes[index].paths.begin(), outcomes[index].paths.end());
    }
    checkForFlaws(flaws, move);
    co_await catchUp();
    if (conversation_.awaitsReply()) {
      guard = {};
    } else if (calls.empty()) {
      if (!move.flaw) co_return;
    } else {
      async::throwIfCancelled(stop);
      checkForRepeats(guard.endStep());
    }
  }
  throw LimitReached(fmt::format(
      "Stopped after {} model requests. Send another prompt to go on, or raise `maxSteps`.",
      maxSteps));
}

Task<> Agent::compactNow(std::stop_token stop) {
  const Topics topics = co_await topicsOfTurn(session_, stop);
  const Step step = co_await prepareStep(topics, stop);
  co_await catchUp();
  conversation_.settle();
  // Whoever asks wants it smaller than it is, not merely small enough.
  const int64_t room =
      std::max(std::min(roomTokens(step), conversation_.tokens()), leastUsefulRoomTokens);
  const bool compacted = co_await compact(session_, conversation_, step.model, room, stop);
  if (!compacted) session_.notice(Level::info, "There is nothing to compact yet.");
}

Task<> Agent::catchUp() {
  constexpr size_t bytesWorthAThread = size_t{64} << 10;
  const journal::Log& log = session_.log();
  const std::vector<std::string> compactionType = events::typesOf<events::ContextCompacted>();
  if (const auto compactions = log.linesAfter(appliedSeq_, compactionType); !compactions.empty()) {
    const events::Event last = log.readEvent(compactions.back());
    const auto compacted = events::decode<events::ContextCompacted>(last.data);
    conversation_ = Conversation(compacted, last.seq);
    appliedSeq_ = std::max<int64_t>(compacted.keptFromSeq.value_or(last.seq), 1) - 1;
  }
  while (appliedSeq_ < log.lastSeq()) {
    const auto lines = log.linesAfter(appliedSeq_, Conversation::eventTypes());
    const int64_t upTo = log.lastSeq();
    const auto fold = [&] {
      for (const journal::Line& line : lines) conversation_.apply(log.readEvent(line));
    };
    size_t bytes = 0;
    for (const journal::Line& line : lines) bytes += line.size;
    const bool slow =
        bytes >= bytesWorthAThread ||
        std::ranges::any_of(lines, [](const journal::Line& line) { return line.namesBlobs; });
    co_await async::offloadIf(slow, fold);
    appliedSeq_ = upTo;
  }
}

/// Brings the conversation up to date, with the instruction files for the paths that calls touched
/// and that prompts attached. A steering prompt may arrive while those are being read.
Task<> Agent::addInstructions(std::vector<std::string> touched, std::stop_token stop) {
  while (true) {
    co_await catchUp();
    for (std::string& path : conversation_.takeAttachedPaths()) touched.push_back(std::move(path));
    if (touched.empty()) co_return;
    co_await addNestedInstructions(session_, conversation_, std::exchange(touched, {}), stop);
  }
}

Task<Agent::Step> Agent::prepareStep(Topics topics, std::stop_token stop) {
  call::Toolset toolset = co_await session_.tools(stop);
  model::ModelInfo model = co_await session_.models().describe(session_.model(), stop);
  // Ahead of the instruction files and what extensions add, which have the last word.
  topics.insert(topics.begin(), topicOfMode(session_));
  call::Toolset offered = co_await toolsToOffer(session_, toolset);
  onDemand_.apply(session_, model.contextWindow, offered, toolset);
  // A tool that joined the list later would change the start of every request.
  const bool toolsMayCome = awaitsLanguageServers(session_);
  if (toolsMayCome) addCallByName(offered);
  if (toolsMayCome || conversation_.briefing().listsCallByName()) addCallByName(toolset);
  Prefix prefix(std::move(topics), offered, model.name);
  const int64_t fixedTokens = estimateTokens(prefix.bytes);
  Step step{std::move(model), std::move(toolset), std::move(prefix), fixedTokens};
  co_return step;
}

/// Brings the conversation up to date, with all that has changed in the model's situation.
Task<> Agent::brief(const Step& step) {
  co_await catchUp();
  logChanges(session_, conversation_, step.prefix);
  co_await catchUp();
}

/// What the window leaves for the conversation, in estimated tokens.
int64_t Agent::roomTokens(const Step& step) const {
  const int64_t window = step.model.contextWindow;
  const int64_t forReply = std::min(step.model.maxOutputTokens, window / 8);
  const auto usable = static_cast<int64_t>(static_cast<double>(window - forReply) / tokenScale_);
  return usable - step.fixedTokens;
}

/// Compacts the conversation if it is nearly full. Says whether it did.
Task<bool> Agent::makeRoom(const Step& step, std::stop_token stop) {
  conversation_.settle();
  const int64_t room = roomTokens(step);
  if (conversation_.tokens() <= room * 9 / 10) co_return false;

  bool compacted = false;
  if (room >= leastUsefulRoomTokens) {
    compacted = co_await compact(session_, conversation_, step.model, room, stop);
    co_await brief(step);
    conversation_.settle();
  }
  // A request that fits the window is sent, even if it leaves less room for the reply than planned.
  if (step.fixedTokens + conversation_.tokens() < step.model.contextWindow) co_return compacted;
  throw LimitReached(fmt::format(
      "Compaction cannot make room in the context window of {} ({} tokens): the instructions and "
      "tools take about {}, and what must be kept about {}. Shorten AGENTS.md or the prompt, check "
      "`contextWindow`, or choose a model with a larger window.{}",
      step.model.name, step.model.contextWindow, step.fixedTokens, conversation_.tokens(),
      step.model.windowAdvice.empty() ? "" : " " + step.model.windowAdvice));
}

Task<Agent::Move> Agent::requestReplyThatFits(const Step& step, std::stop_token stop) {
  for (int attempt = 0;; ++attempt) {
    std::string refusal;
    try {
      co_return co_await requestReply(step, stop);
    } catch (const model::ContextOverflow& overflow) {
      refusal = overflow.what();
    }
    bool compacted = false;
    if (attempt < overflowRecoveries) {
      session_.notice(Level::warning, "The context is too long for the model. Compacting it.");
      const int64_t room = std::max(conversation_.tokens() / 2, leastUsefulRoomTokens);
      // Compaction drops what it has not seen, such as steering that came during the request.
      co_await catchUp();
      conversation_.settle();
      compacted = co_await compact(session_, conversation_, step.model, room, stop);
    }
    if (!compacted) {
      throw LimitReached(fmt::format(
          "Compaction cannot make room in the model's context window. Shorten AGENTS.md or the "
          "prompt, or choose a model with a larger window. {}",
          refusal));
    }
    co_await brief(step);
    conversation_.settle();
  }
}

Task<Agent::Move> Agent::requestReply(const Step& step, std::stop_token stop) {
  async::throwIfCancelled(stop);
  model::AssistantMessage partial;
  const auto show = [this](DeltaKind kind, std::string& whole) {
    return [this, kind, &whole](std::string_view text) {
      whole += text;
      session_.stream(kind, text, {});
    };
  };
  const model::Observer observer{.onText = show(DeltaKind::text, partial.text),
                                 .onReasoning = show(DeltaKind::reasoning, partial.reasoning),
                                 .onRetry = [&](const std::string& message) {
                                   partial = {};
                                   session_.record(events::Notice{Level::warning, message, true});
                                 }};
  const Conversation::Briefing& told = conversation_.briefing();
  // The log's copy of the tools may be redacted, so it is sent only if they have changed since.
  const bool sameTools = told.toolsDigest == step.prefix.toolsDigest;
  const model::Request request{step.model.name,
                               told.system,
                               sameTools ? step.prefix.tools : told.tools,
                               conversation_.messages(),
                               session_.id(),
                               session_.effort(),
                               &requestCache_};
  const int64_t seenSeq = appliedSeq_;
  model::Reply reply;
  try {
    reply = co_await completeWithImages(session_, request, observer, seenSeq, stop);
  } catch (const Failure&) {
    // The user has read this much, so the log and the model keep it.
    if (!partial.text.empty()) {
      events::ModelMessage message = partial.toEvent();
      message.seenSeq = seenSeq;
      message.partial = true;
      session_.record(std::move(message));
    }
    throw;
  }
  if (reply.usage) {
    const auto estimated = static_cast<double>(step.fixedTokens + conversation_.tokens());
    tokenScale_ = std::max(1.0, static_cast<double>(reply.usage->input) / estimated);
  }
  session_.noteSeen(seenSeq);
  Move move{.flaw = reply.flaw};
  move.calls = co_await recordReply(step, reply, seenSeq);
  const int64_t used = conversation_.tokens() + estimateTokens(model::Message(reply.message));
  for (CallRequest& call : move.calls) {
    call.resultBytes = resultBytesFor(roomTokens(step), used, move.calls.size());
  }
  co_return move;
}

Task<std::vector<CallRequest>> Agent::recordReply(const Step& step, const model::Reply& reply,
                                                  int64_t seenSeq) {
  events::ModelMessage message = reply.message.toEvent();
  std::vector<CallRequest> calls;
  for (events::RequestedCall& call : message.toolCalls) {
    if (conversation_.hasCall(call.id))
      call.ownId = fmt::format("{}-{}", call.id, session_.log().lastSeq() + 1);
    calls.push_back({call.callId(), call.name, call.arguments, true, call.defect});
    unwrapCallByName(calls.back(), step.toolset);
    if (const call::Tool* tool = findTool(step.toolset, calls.back().name))
      coerceArguments(tool->spec().inputSchema, calls.back().arguments);
  }
  if (reply.stopReason == model::StopReason::refusal) message.stopped = events::EarlyStop::refusal;
  if (reply.stopReason == model::StopReason::length) message.stopped = events::EarlyStop::length;
  message.seenSeq = seenSeq;
  events::Payload event(std::move(message));
  co_await session_.recordLarge(std::move(event), Session::Room::ordinary);
  recordUsage(session_, reply.usage, step.model.contextWindow);
  if (reply.stopReason == model::StopReason::refusal) {
    session_.notice(Level::warning, "The model refused to go on with this request.");
  } else if (reply.stopReason == model::StopReason::length && !reply.flaw) {
    session_.notice(Level::warning, "The reply was cut off at the model's output limit.");
  }
  co_return calls;
}

Task<std::vector<CallOutcome>> Agent::runCalls(const std::vector<CallRequest>& calls,
                                               const call::Toolset& toolset, std::stop_token stop) {
  constexpr size_t mostAtOnce = 16;
  std::vector<CallOutcome> outcomes(calls.size());
  size_t next = 0;
  const async::ScopeBody runBatch = [&](async::TaskScope& batch) {
    const size_t first = next;
    do {
      batch.spawn(runInto(outcomes[next], runCall(session_, toolset, calls[next], batch.token())));
      ++next;
    } while (next < calls.size() && next - first < mostAtOnce &&
             changesNothing(toolset, calls[first]) && changesNothing(toolset, calls[next]));
    return batch.join();
  };
  while (next < calls.size()) co_await async::withScope(stop, runBatch);
  co_return outcomes;
}

void Agent::checkForFlaws(FlawGuard& guard, const Move& move) {
  const auto isBroken = [](const CallRequest& call) { return call.defect.has_value(); };
  if (!move.calls.empty() && std::ranges::all_of(move.calls, isBroken)) {
    // Their results have told the model why.
    guard.addReply("wrote only calls that could not run");
    return;
  }
  guard.addReply(move.flaw);
  if (!move.flaw) return;
  session_.notice(Level::warning, fmt::format("The model {}. Asking it again.", *move.flaw));
  session_.record(events::ContextAdded{
      .text =
          fmt::format("[Your last reply could not be used: you {}. To use a tool, make a real tool "
                      "call, not text that describes one. If the work is done, say so in words.]",
                      *move.flaw)});
}

void Agent::checkForRepeats(size_t repeats) {
  if (repeats >= RepeatGuard::stopAt) {
    throw LimitReached(fmt::format(
        "Stopped: the model repeated the same calls {} times with the same results. Tell it what "
        "to try instead.",
        repeats));
  }
  if (repeats == RepeatGuard::warnAt) {
    session_.record(
        events::ContextAdded{.text = "[You are repeating the same calls and getting the same "
                                     "results. Try something else, or stop and say why.]"});
  }
}

}  // namespace lockstep::agent
