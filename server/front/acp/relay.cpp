#include "server/front/acp/relay.hpp"

#include <fmt/core.h>

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "server/front/acp/messages.hpp"
#include "server/session/describe.hpp"

namespace lockstep::acp {
namespace {

constexpr size_t liveOutputBytes = size_t{8} << 10;
constexpr size_t shownFileBytes = size_t{512} << 10;
constexpr size_t shownFiles = 50;
constexpr size_t rememberedEndings = 16;

}  // namespace

void Relay::send(Json update) {
  peer_.notify("session/update", {{"sessionId", sessionId_}, {"update", std::move(update)}});
}

void Relay::onEvent(const events::Event& event) { enqueue(event); }

void Relay::onDelta(call::DeltaKind kind, std::string_view text, const std::string& callId) {
  enqueue(Delta{kind, std::string(text), callId});
}

void Relay::enqueue(std::variant<events::Event, Delta> item) {
  queue_.push_back(std::move(item));
  if (!draining_) work_.spawn(drain());
}

Task<> Relay::drain() {
  draining_ = true;
  const ScopeExit done([this] { draining_ = false; });
  while (!queue_.empty()) {
    const std::variant<events::Event, Delta> item = std::move(queue_.front());
    queue_.pop_front();
    if (const auto* event = std::get_if<events::Event>(&item)) {
      co_await translate(*event, true);
    } else {
      translate(std::get<Delta>(item));
    }
  }
}

Task<> Relay::replay(std::stop_token stop) {
  const journal::Blobs blobs(host_.project().paths().sessions() / sessionId_);
  int64_t seq = 0;
  for (bool more = true; more;) {
    session::EventPage page = co_await host_.read(sessionId_, seq, std::nullopt);
    more = page.more;
    for (Json& entry : page.events) {
      Json& logged = entry.edit("event");
      events::Event event{
          .seq = ++seq, .type = logged["type"].text(), .data = std::move(logged.edit("data"))};
      if (event.type.ends_with(".message")) blobs.restore(event.data);
      co_await translate(event, false);
      co_await peer_.drained(stop);
    }
  }
}

void Relay::translate(const Delta& delta) {
  if (delta.kind != call::DeltaKind::output) {
    const bool thought = delta.kind == call::DeltaKind::reasoning;
    send(chunkUpdate(thought ? "agent_thought_chunk" : "agent_message_chunk", delta.text));
  } else if (const auto call = calls_.find(delta.callId); call != calls_.end()) {
    // An update replaces a call's content, so each carries the end of the output so far.
    std::string& output = call->second.output;
    output = std::string(utf8Suffix(output + delta.text, liveOutputBytes));
    updateCall(delta.callId, "in_progress", {verbatimContent(output)});
  }
}

void Relay::updateCall(const Json& callId, std::string_view status, Json::Array content) {
  Json update{{"sessionUpdate", "tool_call_update"}, {"toolCallId", callId}, {"status", status}};
  if (!content.empty()) update.set("content", std::move(content));
  send(std::move(update));
}

Task<> Relay::translate(const events::Event& event, bool live) {
  const Json& data = event.data;
  if (event.type == "tool.requested") {
    calls_[data["callId"].text()] = {};
    send(toolCallUpdate(data, host_.project().root()));
  } else if (event.type == "files.changed") {
    co_await collectDiffs(data);
  } else if (event.type == "tool.finished") {
    Json::Array content = resultContent(data["result"]);
    if (auto call = calls_.extract(data["callId"].text())) {
      for (Json& diff : call.mapped().diffs) content.push_back(std::move(diff));
    }
    updateCall(data["callId"], session::isFailedResult(data["result"]) ? "failed" : "completed",
               std::move(content));
  } else if (live) {
    translateLiveOnly(event);
  } else if (event.type == "user.message") {
    send(chunkUpdate("user_message_chunk", data["text"].text()));
  } else if (event.type == "model.message") {
    const std::string& reasoning = data["reasoning"].text();
    if (!reasoning.empty()) send(chunkUpdate("agent_thought_chunk", reasoning));
    if (!data["text"].text().empty()) send(chunkUpdate("agent_message_chunk", data["text"].text()));
  }
}

void Relay::translateLiveOnly(const events::Event& event) {
  const Json& data = event.data;
  const std::string& approvalId = data["approvalId"].text();
  if (event.type == "policy.decided" && data["decision"] == "allow") {
    updateCall(data["callId"], "in_progress");
  } else if (event.type == "approval.requested") {
    work_.spawn(ask(data, questions_[approvalId].get_token()));
  } else if (event.type == "approval.resolved") {
    if (auto open = questions_.extract(approvalId)) open.mapped().request_stop();
  } else if (event.type == "model.message") {
    stopped_ = data["stopped"];
  } else if (event.type == "session.configured") {
    send({{"sessionUpdate", "current_mode_update"}, {"currentModeId", data["mode"]}});
  } else if (event.type == "notice" && data["level"] != "info") {
    send(noticeUpdate(session::textOf(data["message"])));
  } else if (event.type == "turn.finished") {
    if (endings_.size() == rememberedEndings) endings_.pop_front();
    endings_.push_back({event.turnId,
                        {{"reason", data["reason"]},
                         {"error", data["error"]},
                         {"stopped", std::exchange(stopped_, {})}}});
    ended_.notify();
  }
}

/// Nothing if it was not kept, or is not text of a size to show.
Task<std::optional<std::string>> Relay::shownText(const Json& digest) {
  try {
    const review::BlobParams params{digest.text()};
    review::BlobResult blob = co_await host_.readBlob(params);
    if (blob.bytes.size() > shownFileBytes || blob.bytes.find('\0') != std::string::npos)
      co_return std::nullopt;
    co_return std::move(blob.bytes);
  } catch (const Failure&) {
    co_return std::nullopt;
  }
}

Task<> Relay::collectDiffs(const Json& changed) {
  // Looked up after each wait: a replay and the running turn may both be finishing this call.
  const auto diffsWithRoom = [&]() -> Json::Array* {
    const auto call = calls_.find(changed["callId"].text());
    const bool room = call != calls_.end() && call->second.diffs.size() < shownFiles;
    return room ? &call->second.diffs : nullptr;
  };
  for (const Json& file : changed["files"].items()) {
    if (diffsWithRoom() == nullptr) break;
    const Path path = host_.project().root() / file["path"].text();
    std::optional<std::string> before;
    std::optional<std::string> after = "";
    if (!file["before"].isNull()) before = co_await shownText(file["before"]);
    if (!file["after"].isNull()) after = co_await shownText(file["after"]);
    const bool whole = after && (before || file["before"].isNull());
    if (Json::Array* diffs = diffsWithRoom()) {
      diffs->push_back(whole ? diffContent(path, before, std::move(*after))
                             : verbatimContent("Changed: " + path.string()));
    }
  }
}

Task<> Relay::ask(Json question, std::stop_token withdrawn) {
  journal::Blobs(host_.project().paths().sessions() / sessionId_).restore(question);
  Json params = permissionRequest(question, host_.project().root());
  params.set("sessionId", sessionId_);
  call::Consent consent{.answer = call::Answer::deny};
  try {
    const Json reply =
        co_await peer_.request("session/request_permission", std::move(params), withdrawn);
    const JsonReader outcome = JsonReader(reply)["outcome"];
    if (outcome["outcome"].json() == "selected") {
      consent.answer = static_cast<call::Answer>(outcome["optionId"].oneOf(session::answerNames()));
    }
  } catch (const std::runtime_error& error) {
    consent.reason =
        fmt::format("the editor gave no valid answer: {}", firstLine(error.what(), 200));
  }
  const auto session = host_.find(sessionId_);
  if (!session || withdrawn.stop_requested() || peer_.closed()) co_return;
  if (consent.allowed() && calls_.contains(question["callId"].text())) {
    updateCall(question["callId"], "in_progress");
  }
  try {
    session->recorder().respond(question["approvalId"].text(), std::move(consent));
  } catch (const Failure& failure) {
    // A cancel has withdrawn it, and the event that says so is still in the queue.
    if (failure.fault() != Fault::notFound) throw;
  }
}

Task<std::string> Relay::outcomeOf(std::string turnId) {
  const auto isTheTurn = [&](const Ending& ending) { return ending.turnId == turnId; };
  while (std::none_of(endings_.begin(), endings_.end(), isTheTurn)) co_await ended_.wait();
  const Json ending = std::find_if(endings_.begin(), endings_.end(), isTheTurn)->data;
  const std::string message = session::textOf(ending["error"]["message"]);
  if (ending["reason"] == "error") throw protocol::RpcError(protocol::rpc::internalError, message);
  if (ending["reason"] == "cancelled") co_return "cancelled";
  if (ending["reason"] == "limit") {
    send(noticeUpdate(message));
    co_return "max_turn_requests";
  }
  if (ending["stopped"] == "refusal") co_return "refusal";
  co_return ending["stopped"] == "length" ? "max_tokens" : "end_turn";
}

}  // namespace lockstep::acp
