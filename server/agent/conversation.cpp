#include "server/agent/conversation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "server/agent/images.hpp"
#include "server/call/call_by_name.hpp"
#include "server/events/changes.hpp"
#include "server/events/commands.hpp"
#include "server/events/turn.hpp"
#include "server/model/bound_reasoning.hpp"

namespace lockstep::agent {
namespace {

std::string promptWithContext(const events::UserMessage& message) {
  std::string text = message.expanded.value_or(message.text);
  for (const events::Attachment& item : message.context) {
    if (item.error) {
      text += fmt::format("\n\n[{} could not be attached: {}]", item.uri, item.error->message);
      continue;
    }
    const events::Excerpt& file = item.file;
    if (item.image) {
      text += "\n\n" + item.image->text;
      continue;
    }
    if (item.name) {
      text += fmt::format("\n\n<attached name={}{}>\n{}\n</attached>", Json(*item.name).dump(),
                          file.truncated ? " truncated" : "", file.text);
      continue;
    }
    text += fmt::format("\n\n<attached path={} digest=\"{}\"", Json(file.path).dump(), file.digest);
    if (file.startLine && file.endLine)
      text += fmt::format(" lines=\"{}-{}\"", *file.startLine, *file.endLine);
    if (file.truncated) text += " truncated";
    text += fmt::format(">\n{}\n</attached>", file.text);
  }
  return text;
}

/// What the model should hear of an event that is not part of the dialogue. May be empty.
std::string noteFor(const events::Event& event) {
  if (const auto added = event.as<events::ContextAdded>()) {
    if (!added->path) return added->text;
    return fmt::format("Instructions from {}, for the files in and below its folder:\n\n{}",
                       *added->path, added->text);
  }
  if (const auto undone = event.as<events::ReviewUndone>()) return undone->text;
  if (event.is<events::CommandFinished>())
    return fmt::format("[A background command ended: {}]", event.data.dump());
  const auto turn = event.as<events::TurnFinished>();
  return turn && turn->reason == events::TurnEnd::cancelled ? "[The user cancelled that turn.]"
                                                            : "";
}

/// For a result that was logged with no content: a foreign tool's, or any from the first release.
std::string resultText(Json result) {
  constexpr size_t longestEchoedDiff = 2000;
  // The model wrote the change itself, so a long diff only costs context. A merge is news to it.
  if (result["diff"].text().size() > longestEchoedDiff && !result["merged"].boolean())
    result.erase("diff");
  return result.dump();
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
  return estimateTokens(bytes) + imageTokens(message);
}

const std::vector<std::string>& Conversation::eventTypes() {
  using namespace events;
  static const std::vector<std::string> types =
      typesOf<UserMessage, ModelMessage, ToolFinished, ContextAdded, ReviewUndone, CommandFinished,
              TurnFinished, ImagesRefused, ContextStarted, ContextUpdated>();
  return types;
}

Conversation::Conversation(const events::ContextCompacted& compacted, int64_t seq)
    : compactedSeq_(seq), repliesAfterSeq_(compacted.repliesAfterSeq) {
  std::string text = "The conversation so far was shortened to fit the context window.\n";
  for (const std::string& prompt : compacted.prompts) {
    prompts_.push_back({0, prompt});
    text += fmt::format("\nThe user wrote:\n{}\n", prompt);
  }
  text += fmt::format(
      "\nYour notes on the work so far:\n{}\n\nCarry on from there. Read a file "
      "again before you edit it.",
      compacted.summary);
  add(0, model::UserMessage{std::move(text)});
}

void Conversation::apply(const events::Event& event) {
  if (const auto prompt = event.as<events::UserMessage>()) {
    waiting_.push_back({event.seq, promptWithContext(*prompt), true});
    prompts_.push_back({event.seq, prompt->text});
    for (const events::Attachment& item : prompt->context) {
      if (item.image) waiting_.back().images.push_back(*item.image);
      if (!item.error && !item.name) attached_.push_back(item.file.path);
    }
  } else if (const auto refused = event.as<events::ImagesRefused>()) {
    settleUpTo(refused->seenSeq);
    withholdImages(messages_, refused->all);
    if (refused->all) model::dropBoundReasoning(messages_);
    tokens_ = 0;
    for (const model::Message& message : messages_) tokens_ += estimateTokens(message);
  } else if (auto reply = event.as<events::ModelMessage>()) {
    if (event.seq > repliesAfterSeq_) addReply(event.seq, std::move(*reply));
  } else if (auto finished = event.as<events::ToolFinished>()) {
    addResult(event.seq, std::move(*finished));
  } else if (auto started = event.as<events::ContextStarted>()) {
    if (event.seq > compactedSeq_) start(std::move(*started));
  } else if (auto updated = event.as<events::ContextUpdated>()) {
    briefing_.topics[updated->state.topic] = updated->state.digest;
    briefing_.updatedTopics[updated->state.topic] = updated->state.digest;
    waiting_.push_back({event.seq, std::move(updated->text), false});
  } else if (std::string note = noteFor(event); !note.empty()) {
    waiting_.push_back({event.seq, std::move(note), false});
    if (const auto added = event.as<events::ContextAdded>())
      instructions_.insert(added->path.value_or(""));
  }
}

void Conversation::add(int64_t seq, model::Message message) {
  tokens_ += estimateTokens(message);
  messages_.push_back(std::move(message));
  seqs_.push_back(seq);
}

bool Conversation::Briefing::listsCallByName() const {
  return std::ranges::any_of(
      tools, [](const model::ToolDefinition& tool) { return tool.name == call::callByNameTool; });
}

void Conversation::start(events::ContextStarted started) {
  briefing_ = {.system = std::move(started.system),
               .toolsDigest = std::move(started.toolsDigest),
               .updatedTopics = std::move(briefing_.updatedTopics)};
  for (events::OfferedTool& tool : started.tools) {
    briefing_.tools.push_back(
        {std::move(tool.name), std::move(tool.description), std::move(tool.inputSchema)});
  }
  for (const events::TopicState& one : started.topics) briefing_.topics[one.topic] = one.digest;
  model::dropBoundReasoning(messages_);
}

void Conversation::addReply(int64_t seq, events::ModelMessage reply) {
  briefing_.answered = true;
  // What the user typed while this reply streamed was logged before it, but belongs after it.
  settleUpTo(reply.seenSeq.value_or(seq));
  for (const events::RequestedCall& call : reply.toolCalls) {
    openCalls_[call.callId()] = call.id;
    callIds_.insert(call.callId());
  }
  add(seq, model::AssistantMessage::fromEvent(std::move(reply)));
}

void Conversation::addResult(int64_t seq, events::ToolFinished finished) {
  const auto call = openCalls_.find(finished.callId);
  if (call == openCalls_.end()) return;
  model::ToolResult result{.callId = call->second, .isError = !finished.result["ok"].boolean()};
  if (finished.content.empty()) result.content = resultText(std::move(finished.result));
  for (events::ContentPart& part : finished.content) {
    const bool isImage = part.type == events::ContentType::image;
    if (isImage && !result.content.empty()) result.content += '\n';
    result.content += part.text;
    if (isImage) result.images.push_back(std::move(part));
  }
  add(seq, std::move(result));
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
    add(seqs_.back(), model::ToolResult{providerId, events::failedResult(lost).dump(), true});
  }
  auto next = waiting_.begin();
  for (; next != waiting_.end() && next->seq <= seq; ++next) {
    add(next->seq, model::UserMessage{std::move(next->text), std::move(next->images)});
  }
  waiting_.erase(waiting_.begin(), next);
}

}  // namespace lockstep::agent
