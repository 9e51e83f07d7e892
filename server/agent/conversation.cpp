#include "server/agent/conversation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "server/agent/pipeline.hpp"

namespace lockstep::agent {
namespace {

std::string promptWithContext(const Json& data) {
  std::string text = data[data.contains("expanded") ? "expanded" : "text"].text();
  for (const Json& item : data["context"].items()) {
    if (item.contains("error")) {
      text += fmt::format("\n\n[{} could not be attached: {}]", item["uri"].text(),
                          item["error"]["message"].text());
      continue;
    }
    text +=
        fmt::format("\n\n<attached path={} digest={}", item["path"].dump(), item["digest"].dump());
    if (item.contains("startLine")) {
      text +=
          fmt::format(" lines=\"{}-{}\"", item["startLine"].integer(), item["endLine"].integer());
    }
    if (item["truncated"].boolean()) text += " truncated";
    text += fmt::format(">\n{}\n</attached>", item["text"].text());
  }
  return text;
}

/// What the model should hear of an event that is not part of the dialogue. May be empty.
std::string noteFor(const events::Event& event) {
  const Json& data = event.data;
  if (event.type == "context.added" && data.contains("path")) {
    return fmt::format("Instructions from {}, for the files in and below its folder:\n\n{}",
                       data["path"].text(), data["text"].text());
  }
  if (event.type == "context.added" || event.type == "review.undone") return data["text"].text();
  if (event.type == "command.finished") {
    return fmt::format("[A background command ended: {}]", data.dump());
  }
  if (event.type == "turn.finished" && data["reason"] == "cancelled") {
    return "[The user cancelled that turn.]";
  }
  return {};
}

std::string resultText(const Json& result) {
  constexpr size_t longestEchoedDiff = 2000;
  // The model wrote the change itself, so a long diff only costs context. A merge is news to it.
  if (result["diff"].text().size() <= longestEchoedDiff || result["merged"].boolean()) {
    return result.dump();
  }
  Json shorter = result;
  shorter.erase("diff");
  return shorter.dump();
}

/// Calls that run side by side finish in any order, but some providers match results by position.
void sortLastResults(std::vector<model::Message>& messages) {
  const auto isResult = [](const model::Message& message) {
    return std::holds_alternative<model::ToolResult>(message);
  };
  const auto reply = std::find_if_not(messages.rbegin(), messages.rend(), isResult);
  const std::vector<model::ToolCall>& calls = std::get<model::AssistantMessage>(*reply).toolCalls;
  const auto callOf = [&](const model::Message& message) {
    const std::string& id = std::get<model::ToolResult>(message).callId;
    return std::find_if(calls.begin(), calls.end(),
                        [&](const auto& call) { return call.id == id; });
  };
  for (auto last = messages.rbegin(); last + 1 != reply && callOf(*last) < callOf(last[1]);
       ++last) {
    std::swap(*last, last[1]);
  }
}

}  // namespace

const std::string& callIdOf(const Json& toolCall) {
  return toolCall[toolCall.contains("callId") ? "callId" : "id"].text();
}

int64_t estimateTokens(size_t bytes) { return static_cast<int64_t>((bytes + 3) / 4); }

int64_t estimateTokens(const model::Message& message) {
  constexpr size_t framingBytes = 48;
  size_t bytes = framingBytes;
  if (const auto* user = std::get_if<model::UserMessage>(&message)) {
    bytes += user->text.size();
  } else if (const auto* result = std::get_if<model::ToolResult>(&message)) {
    bytes += result->content.size();
  } else {
    const auto& reply = std::get<model::AssistantMessage>(message);
    bytes += reply.text.size() + reply.reasoning.size();
    for (const auto& call : reply.toolCalls) bytes += framingBytes + call.arguments.dump().size();
  }
  return estimateTokens(bytes);
}

const std::vector<std::string>& Conversation::eventTypes() {
  static const std::vector<std::string> types = {
      "user.message",  "model.message",    "tool.finished", "context.added",
      "review.undone", "command.finished", "turn.finished"};
  return types;
}

Conversation::Conversation(const Json& compacted)
    : repliesAfterSeq_(compacted["repliesAfterSeq"].integer()) {
  std::string text = "The conversation so far was shortened to fit the context window.\n";
  for (const Json& prompt : compacted["prompts"].items()) {
    prompts_.push_back({0, prompt.text()});
    text += fmt::format("\nThe user wrote:\n{}\n", prompt.text());
  }
  text += fmt::format(
      "\nYour notes on the work so far:\n{}\n\nCarry on from there. Read a file "
      "again before you edit it.",
      compacted["summary"].text());
  add(0, model::UserMessage{std::move(text)});
}

void Conversation::apply(const events::Event& event) {
  if (event.type == "user.message") {
    waiting_.push_back({event.seq, promptWithContext(event.data), true});
    prompts_.push_back({event.seq, event.data["text"].text()});
  } else if (event.type == "model.message") {
    if (event.seq > repliesAfterSeq_) addReply(event);
  } else if (event.type == "tool.finished") {
    addResult(event);
  } else if (std::string note = noteFor(event); !note.empty()) {
    waiting_.push_back({event.seq, std::move(note), false});
    if (event.type == "context.added") instructions_.insert(event.data["path"].text());
  }
}

void Conversation::add(int64_t seq, model::Message message) {
  tokens_ += estimateTokens(message);
  messages_.push_back(std::move(message));
  seqs_.push_back(seq);
}

void Conversation::addReply(const events::Event& event) {
  // What the user typed while this reply streamed was logged before it, but belongs after it.
  settleUpTo(event.data["seenSeq"].integer(event.seq));
  add(event.seq, model::AssistantMessage::fromJson(event.data));
  for (const Json& call : event.data["toolCalls"].items()) {
    openCalls_[callIdOf(call)] = call["id"].text();
    callIds_.insert(callIdOf(call));
  }
}

void Conversation::addResult(const events::Event& event) {
  const auto call = openCalls_.find(event.data["callId"].text());
  if (call == openCalls_.end()) return;
  const Json& result = event.data["result"];
  add(event.seq, model::ToolResult{call->second, resultText(result), !result["ok"].boolean()});
  openCalls_.erase(call);
  sortLastResults(messages_);
}

bool Conversation::awaitsReply() const {
  return std::any_of(waiting_.begin(), waiting_.end(),
                     [](const Waiting& one) { return one.fromUser; });
}

void Conversation::settle() { settleUpTo(std::numeric_limits<int64_t>::max()); }

void Conversation::settleUpTo(int64_t seq) {
  // Only a log that could not be written leaves these. An API would reject them for ever after.
  for (const auto& [callId, providerId] : std::exchange(openCalls_, {})) {
    const Failure lost(Fault::interrupted, "The result was lost. Check the call's effects.");
    add(seqs_.back(), model::ToolResult{providerId, failedResult(lost).dump(), true});
  }
  auto next = waiting_.begin();
  for (; next != waiting_.end() && next->seq <= seq; ++next) {
    add(next->seq, model::UserMessage{std::move(next->text)});
  }
  waiting_.erase(waiting_.begin(), next);
}

}  // namespace lockstep::agent
