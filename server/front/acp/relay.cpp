#include "server/front/acp/relay.hpp"

#include <fmt/format.h>

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "server/events/session.hpp"
#include "server/front/acp/config_options.hpp"
#include "server/front/acp/elicitation.hpp"
#include "server/front/acp/messages.hpp"
#include "server/front/drafts.hpp"

namespace lockstep::acp {
namespace {

constexpr size_t liveOutputBytes = size_t{8} << 10;
constexpr size_t shownFileBytes = size_t{512} << 10;
constexpr size_t shownFiles = 50;
constexpr size_t rememberedEndings = 16;

Json usageUpdate(const events::ModelUsage& usage) {
  Json update{{"sessionUpdate", "usage_update"},
              {"used", usage.input + usage.output},
              {"size", usage.contextWindow}};
  // ACP has no way to say that an amount is only part of the cost.
  if (!usage.session.incomplete)
    update.set("cost", {{"amount", usage.session.cost}, {"currency", "USD"}});
  return update;
}

bool isSentWhole(const events::Event& event, bool replayed) {
  return event.is<events::ApprovalRequested>() || event.is<events::UserMessage>() ||
         (replayed && event.is<events::ModelMessage>());
}

}  // namespace

Relay::Relay(protocol::Peer& peer, api::Host& host, std::string sessionId, bool showsForms)
    : peer_(peer),
      host_(host),
      sessionId_(std::move(sessionId)),
      showsForms_(showsForms),
      newestSeq_(host.lastSeq(sessionId_)) {
  subscription_ = host_.subscribe(sessionId_, newestSeq_, *this);
}

std::shared_ptr<Relay> Relay::guest(std::string sessionId) const {
  auto relay = std::make_shared<Relay>(peer_, host_, std::move(sessionId), showsForms_);
  relay->chatId_ = chatId_;
  return relay;
}

void Relay::qualifyCallId(Json& call) const {
  if (isGuest() && call.contains("toolCallId"))
    call.edit("toolCallId").editText().insert(0, front::shortId(sessionId_) + "-");
}

void Relay::send(Json update) {
  qualifyCallId(update);
  peer_.notify("session/update", {{"sessionId", chatId_}, {"update", std::move(update)}});
}

void Relay::onEvent(const api::Delivery& delivery) {
  const bool isNew = delivery.event.seq > newestSeq_;
  if (isNew) newestSeq_ = delivery.event.seq;
  enqueue(Queued{delivery.event, delivery.replayed, isNew});
}

void Relay::onDelta(const std::string& /*sessionId*/, const events::Delta& delta) {
  enqueue(delta);
}

void Relay::onLogLost(const std::string& /*sessionId*/, const std::string& turnId,
                      const std::string& message) {
  events::Payload ending(
      events::TurnFinished{events::TurnEnd::error, events::Error{.message = message}});
  enqueue(
      Queued{{.type = std::string(ending.type), .turnId = turnId, .data = std::move(ending.data)}});
}

void Relay::onWarning(const std::string& /*sessionId*/, const std::string& message) {
  send(noticeUpdate(message));
}

void Relay::onClosed(const std::string& /*sessionId*/) {
  closed_ = true;
  progressed_.notify();
}

Task<> Relay::drained(std::stop_token stop) {
  while (draining_) co_await progressed_.wait(stop);
  co_await peer_.drained(stop);
}

void Relay::enqueue(std::variant<Queued, events::Delta> item) {
  queue_.push_back(std::move(item));
  if (!draining_) work_.spawn(drain());
}

Task<> Relay::drain() {
  draining_ = true;
  const ScopeExit done([this] {
    draining_ = false;
    progressed_.notify();
  });
  while (!queue_.empty()) {
    std::variant<Queued, events::Delta> item = std::move(queue_.front());
    queue_.pop_front();
    if (auto* queued = std::get_if<Queued>(&item)) {
      if (isSentWhole(queued->event, queued->replayed))
        queued->event = co_await host_.restore(sessionId_, std::move(queued->event));
      co_await translate(queued->event);
      const bool isPrompt = queued->event.is<events::UserMessage>();
      const bool isOwnPrompt = isPrompt && queued->isNew && unloggedPrompts_ > 0;
      if (isOwnPrompt) --unloggedPrompts_;
      if (isPrompt ? !isOwnPrompt && !isGuest() : queued->replayed)
        translateReplayed(queued->event);
      noteOld(queued->event, queued->isNew);
      if (queued->isNew) translateNew(queued->event);
    } else {
      translate(std::get<events::Delta>(item));
    }
  }
}

Task<> Relay::replay(std::stop_token stop) {
  closed_ = false;
  subscription_ = host_.subscribe(sessionId_, 0, *this);
  co_await subscription_.caughtUp(stop);
  co_await drained(stop);
  for (const auto& [id, question] : std::exchange(oldQuestions_, {})) {
    if (!questions_.contains(id)) translateNew(question);
  }
}

void Relay::noteOld(const events::Event& event, bool isNew) {
  const std::string id = event.data["approvalId"].text() + event.data["questionId"].text();
  if (event.is<events::ApprovalRequested>() || event.is<events::QuestionAsked>()) {
    if (!isNew) oldQuestions_.emplace(id, event);
  } else if (event.is<events::ApprovalResolved>() || event.is<events::QuestionResolved>()) {
    oldQuestions_.erase(id);
  } else if (event.is<events::TurnFinished>()) {
    oldQuestions_.clear();
  }
}

void Relay::translate(const events::Delta& delta) {
  if (delta.kind != events::DeltaKind::output) {
    const bool thought = delta.kind == events::DeltaKind::reasoning;
    send(chunkUpdate(thought ? "agent_thought_chunk" : "agent_message_chunk", delta.text));
  } else if (const auto call = calls_.find(delta.callId); call != calls_.end()) {
    // An update replaces a call's content, so each carries the end of the output so far.
    std::string& output = call->second.output;
    output = std::string(utf8Suffix(output + delta.text, liveOutputBytes));
    updateCall(delta.callId, "in_progress", {verbatimContent(output)});
  }
}

void Relay::updateCall(const std::string& callId, std::string_view status, Json::Array content) {
  Json update{{"sessionUpdate", "tool_call_update"}, {"toolCallId", callId}, {"status", status}};
  if (!content.empty()) update.set("content", std::move(content));
  send(std::move(update));
}

Task<> Relay::translate(const events::Event& event) {
  if (const auto requested = event.as<events::ToolRequested>()) {
    calls_[requested->callId] = {};
    send(isDraft_ ? draftCallUpdate(*requested) : toolCallUpdate(*requested, host_.root()));
  } else if (const auto changed = event.as<events::FilesChanged>()) {
    if (!isDraft_) co_await collectDiffs(*changed);
  } else if (const auto usage = event.as<events::ModelUsage>()) {
    if (usage->contextWindow && !isGuest()) send(usageUpdate(*usage));
  } else if (auto finished = event.as<events::ToolFinished>()) {
    const auto isImage = [](const auto& part) { return part.type == events::ContentType::image; };
    const bool hasDraftDiff = isDraft_ && finished->result.contains("diff");
    if (hasDraftDiff || std::ranges::any_of(finished->content, isImage)) {
      const events::Event whole = co_await host_.restore(sessionId_, event);
      finished = whole.as<events::ToolFinished>();
    }
    Json::Array content = resultContent(*finished);
    if (hasDraftDiff) content.push_back(diffTextContent(finished->result["diff"].text()));
    if (auto call = calls_.extract(finished->callId)) {
      for (Json& diff : call.mapped().diffs) content.push_back(std::move(diff));
    }
    updateCall(finished->callId,
               finished->wording.status == events::CallStatus::ok ? "completed" : "failed",
               std::move(content));
  }
}

void Relay::translateReplayed(const events::Event& whole) {
  if (const auto prompt = whole.as<events::UserMessage>()) {
    send(chunkUpdate("user_message_chunk", prompt->text));
    for (const events::Attachment& item : prompt->context) {
      if (item.image)
        send({{"sessionUpdate", "user_message_chunk"}, {"content", imageBlock(*item.image)}});
    }
  } else if (const auto reply = whole.as<events::ModelMessage>()) {
    if (!reply->reasoning.empty()) send(chunkUpdate("agent_thought_chunk", reply->reasoning));
    if (!reply->text.empty()) send(chunkUpdate("agent_message_chunk", reply->text));
  }
}

Json Relay::configOptions(const api::Options& chosen) const {
  api::Options current = host_.options(sessionId_);
  if (chosen.mode) current.mode = chosen.mode;
  if (chosen.model) current.model = chosen.model;
  if (chosen.effort) current.effort = chosen.effort;
  return configOptionsOf(host_.settings(), std::move(current), models_);
}

void Relay::translateNew(const events::Event& event) {
  if (const auto policy = event.as<events::PolicyDecided>()) {
    if (policy->decision == config::Decision::allow) updateCall(policy->callId, "in_progress");
  } else if (auto question = event.as<events::ApprovalRequested>()) {
    const std::stop_token withdrawn = questions_[question->approvalId].get_token();
    work_.spawn(ask(std::move(*question), withdrawn));
  } else if (const auto resolved = event.as<events::ApprovalResolved>()) {
    if (auto open = questions_.extract(resolved->approvalId)) open.mapped().request_stop();
  } else if (const auto asked = event.as<events::QuestionAsked>(); asked && showsForms_) {
    work_.spawn(ask(*asked, questions_[asked->questionId].get_token()));
  } else if (const auto closed = event.as<events::QuestionResolved>()) {
    if (auto open = questions_.extract(closed->questionId)) open.mapped().request_stop();
  } else if (const auto reply = event.as<events::ModelMessage>()) {
    stopped_ = reply->stopped;
  } else if (const auto options = event.as<events::SessionConfigured>(); options && !isGuest()) {
    send({{"sessionUpdate", "current_mode_update"},
          {"currentModeId", events::nameOf(options->mode)}});
    const api::Options current{options->mode, options->model, options->title, options->effort};
    send({{"sessionUpdate", "config_option_update"},
          {"configOptions", configOptionsOf(host_.settings(), current, models_)}});
  } else if (const auto notice = event.as<events::Notice>()) {
    if (notice->level != events::Level::info || isGuest()) send(noticeUpdate(notice->message));
  } else if (const auto turn = event.as<events::TurnFinished>()) {
    if (endings_.size() == rememberedEndings) endings_.pop_front();
    endings_.push_back({event.turnId, turn->reason, turn->error ? turn->error->message : "",
                        std::exchange(stopped_, {})});
    progressed_.notify();
  }
}

/// Nothing if it was not kept, or is not text of a size to show.
Task<std::optional<std::string>> Relay::shownText(const events::LoggedChange::Side& side) {
  if (!side.digest) co_return std::nullopt;
  try {
    std::string bytes = co_await host_.readBlob(*side.digest);
    if (bytes.size() > shownFileBytes || bytes.find('\0') != std::string::npos)
      co_return std::nullopt;
    co_return bytes;
  } catch (const Failure&) {
    co_return std::nullopt;
  }
}

Task<> Relay::collectDiffs(const events::FilesChanged& changed) {
  const auto call = calls_.find(changed.callId);
  if (call == calls_.end()) co_return;
  Json::Array& diffs = call->second.diffs;
  for (const events::LoggedChange& file : changed.files) {
    if (diffs.size() >= shownFiles) break;
    const Path path = host_.root() / file.path;
    const std::optional<std::string> before = co_await shownText(file.before);
    const std::optional<std::string> after = co_await shownText(file.after);
    const bool whole = (before || !file.before.exists) && (after || !file.after.exists);
    diffs.push_back(whole ? diffContent(path, before, after.value_or(""))
                          : verbatimContent("Changed: " + path.string()));
  }
}

Task<> Relay::ask(events::ApprovalRequested question, std::stop_token withdrawn) {
  if (isDraft_) {
    // A client would show hunks as edits of the user's files.
    question.preview.hunks.reset();
    // A merge, which is about those files, is no call of the model's.
    if (calls_.contains(question.callId)) question.title.insert(0, front::inTheDraft);
  }
  Json params = permissionRequest(question, host_.root());
  qualifyCallId(params.edit("toolCall"));
  params.set("sessionId", chatId_);
  events::Consent consent{.answer = events::Answer::deny};
  bool chosen = false;
  try {
    const Json reply =
        co_await peer_.request("session/request_permission", std::move(params), withdrawn);
    const JsonReader outcome = JsonReader(reply)["outcome"];
    if (outcome["outcome"].json() == "selected") {
      consent.answer = events::requireNamed<events::Answer>(outcome["optionId"]);
      chosen = true;
    }
  } catch (const std::runtime_error& error) {
    consent.reason =
        fmt::format("the editor gave no valid answer: {}", firstLine(error.what(), 200));
  }
  if (!host_.isOpen(sessionId_) || withdrawn.stop_requested() || peer_.closed()) co_return;
  // A client that cannot ask about another window's turn leaves that to the others.
  if (!chosen && ownPrompts_ == 0) co_return;
  if (consent.allowed() && calls_.contains(question.callId)) {
    updateCall(question.callId, "in_progress");
  }
  try {
    host_.respond(sessionId_, question.approvalId, std::move(consent));
  } catch (const Failure& failure) {
    // A cancel has withdrawn it, and the event that says so is still in the queue.
    if (failure.fault() != Fault::notFound) throw;
  }
}

Task<> Relay::ask(events::QuestionAsked asked, std::stop_token withdrawn) {
  Json result;
  try {
    Json params = elicitationOf(asked, chatId_);
    result = co_await peer_.request("elicitation/create", std::move(params), withdrawn);
  } catch (const std::runtime_error&) {
    // An editor that cannot show it has skipped it.
    if (ownPrompts_ == 0) co_return;
  }
  if (!host_.isOpen(sessionId_) || withdrawn.stop_requested() || peer_.closed()) co_return;
  try {
    host_.answer(sessionId_, asked.questionId, answerInElicitation(result));
  } catch (const Failure& failure) {
    if (failure.fault() != Fault::notFound) throw;
  }
}

Task<std::string> Relay::prompt(api::Prompt prompt) {
  ++ownPrompts_;
  ++unloggedPrompts_;
  const ScopeExit done([this] { unloggedPrompts_ = std::min(unloggedPrompts_, --ownPrompts_); });
  const std::string turnId = co_await host_.prompt(sessionId_, std::move(prompt));
  co_return co_await outcomeOf(turnId);
}

Task<std::string> Relay::follow(Task<std::string> start, std::stop_token stop) {
  ++ownPrompts_;
  const ScopeExit done([this] { --ownPrompts_; });
  const std::string turnId = co_await start;
  if (turnId.empty()) co_return "end_turn";
  const auto cancel = [this] { work_.spawn(host_.cancel(sessionId_)); };
  const std::stop_callback onStop(stop, cancel);
  co_return co_await outcomeOf(turnId);
}

Task<> Relay::leave() {
  subscription_ = {};
  while (draining_) co_await progressed_.wait();
  for (auto& [id, withdrawn] : std::exchange(questions_, {})) withdrawn.request_stop();
  co_await finish();
}

Task<std::string> Relay::outcomeOf(std::string turnId) {
  const auto isTheTurn = [&](const Ending& ending) { return ending.turnId == turnId; };
  while (std::none_of(endings_.begin(), endings_.end(), isTheTurn)) {
    // Closing a session cancels its turns.
    if (closed_ && !draining_) co_return "cancelled";
    co_await progressed_.wait();
  }
  const Ending ending = *std::find_if(endings_.begin(), endings_.end(), isTheTurn);
  if (ending.reason == events::TurnEnd::error)
    throw protocol::RpcError(protocol::rpc::internalError, ending.message);
  if (ending.reason == events::TurnEnd::cancelled) co_return "cancelled";
  if (ending.reason == events::TurnEnd::limit) {
    send(noticeUpdate(ending.message));
    co_return "max_turn_requests";
  }
  if (ending.stopped == events::EarlyStop::refusal) co_return "refusal";
  co_return ending.stopped == events::EarlyStop::length ? "max_tokens" : "end_turn";
}

}  // namespace lockstep::acp
