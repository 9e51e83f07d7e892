#include "server/model/decoder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/digest.hpp"
#include "base/text.hpp"

namespace lockstep::model {
namespace {

/// Leaves room for the event and the frame around a value, which must still be readable.
constexpr size_t deepestValue = Json::maxDepth / 2;
constexpr std::string_view runawayAdvice =
    "None of it ran. Send the prompt again, or choose another model.";

size_t nestingOf(const Json& value) {
  size_t inner = 0;
  for (const Json& item : value.items()) inner = std::max(inner, nestingOf(item));
  for (const auto& member : value.members()) inner = std::max(inner, nestingOf(member.value));
  return inner + 1;
}

/// Small models put line breaks and tabs into a JSON string as they are.
std::string withRawSpaceEscaped(std::string_view text) {
  std::string mended;
  bool inString = false;
  bool escaped = false;
  for (const char byte : text) {
    const size_t raw = std::string_view("\n\r\t").find(byte);
    if (inString && !escaped && raw != std::string_view::npos) {
      mended += '\\';
      mended += std::string_view("nrt")[raw];
    } else {
      mended += byte;
    }
    if (byte == '"' && !escaped) inString = !inString;
    escaped = byte == '\\' && !escaped;
  }
  return mended;
}

/// Gives the call its arguments, or else its defect.
void parseArguments(std::string_view text, ToolCall& call) {
  if (trim(text).empty()) return;
  try {
    std::optional<Json> asSent = Json::tryParse(text);
    Json arguments = asSent ? std::move(*asSent) : Json::parse(withRawSpaceEscaped(text));
    // Small models quote the whole object.
    if (arguments.isString()) arguments = Json::tryParse(arguments.text()).value_or(arguments);
    if (!arguments.isObject()) {
      call.defect = fmt::format("The arguments must be a JSON object, but they are {}.",
                                arguments.typeName());
    } else if (nestingOf(arguments) > deepestValue) {
      call.defect = fmt::format("The arguments are nested more than {} deep.", deepestValue);
    } else {
      call.arguments = std::move(arguments);
    }
  } catch (const Failure& failure) {
    call.defect = fmt::format(
        "The arguments are not valid JSON ({}), so the call did not run. Send it again.",
        failure.what());
  }
}

}  // namespace

int64_t tokenCount(const Json& value) {
  return std::clamp<int64_t>(value.integer(), 0, int64_t{1} << 40);
}

std::unique_ptr<Decoder> makeDecoder(Api api) {
  switch (api) {
    case Api::responses: return makeResponsesDecoder();
    case Api::anthropic: return makeAnthropicDecoder();
    case Api::chat: break;
  }
  return makeChatDecoder();
}

void Decoder::feed(std::string_view bytes) {
  streamBytes_ += bytes.size();
  if (streamBytes_ > maxStreamBytes) {
    throw Failure(Fault::tooLarge, fmt::format("The model's reply is over {} MiB. {}",
                                               maxStreamBytes >> 20, runawayAdvice));
  }
  parser_.feed(bytes, [this](const http::SseEvent& event) { take(event, false); });
}

void Decoder::close() {
  parser_.finish([this](const http::SseEvent& event) { take(event, true); });
  if (mayStopHere()) end();
}

void Decoder::take(const http::SseEvent& event, bool mayBeTorn) {
  const std::string_view data = trim(event.data);
  if (ended_ || data.empty() || event.type == "ping") return;
  sawEvents_ = true;
  if (data == "[DONE]") {
    end();
    return;
  }
  std::optional<Json> json = Json::tryParse(data);
  if (!json) json = Json::tryParse(toValidUtf8(data));
  if (!json) {
    // To skip it would be to drop part of the reply in silence.
    if (!mayBeTorn)
      fail(
          {.message = (event.type == "error" ? "" : "an event is not JSON: ") + std::string(data)});
    return;
  }
  if (event.type == "error" || !(*json)["error"].isNull() || (*json)["type"].text() == "error") {
    fail(ProviderError::from(*json));
  } else {
    onEvent(*json);
  }
}

void Decoder::end() {
  ended_ = true;
  inlineReasoning_.finish(text_, reasoning_);
}

void Decoder::fail(ProviderError error) {
  error_ = std::move(error);
  end();
}

size_t Decoder::addCall(PartialCall call) {
  if (calls_.size() == maxCalls) {
    throw Failure(Fault::tooLarge, fmt::format("The model made over {} tool calls in one reply. {}",
                                               maxCalls, runawayAdvice));
  }
  calls_.push_back(std::move(call));
  return calls_.size() - 1;
}

ToolCall Decoder::finishCall(const PartialCall& partial) const {
  ToolCall call{.id = partial.id, .name = partial.name};
  // What was cut off can look whole: it may be empty, or a server may have closed its brackets.
  if (partial.open || (cutOff_ && &partial == &calls_.back())) {
    call.defect =
        "The reply was cut off in this call's arguments, so it did not run. Send it again in "
        "smaller parts.";
    return call;
  }
  parseArguments(partial.arguments, call);
  if (refused_) call.defect = "The provider refused this reply, so the call did not run.";
  if (callsUnfit_)
    call.defect = "The provider found that the arguments do not fit the tool's schema.";
  return call;
}

std::optional<std::string> Decoder::flawOf(const AssistantMessage& message) const {
  if (refused_ || !message.toolCalls.empty()) return std::nullopt;
  if (!oddEnding_.empty())
    return fmt::format("stopped with the reason \"{}\" and no call", firstLine(oddEnding_, 80));
  if (!trim(message.text).empty()) return std::nullopt;
  return cutOff_ ? "reached the output limit before answering" : "sent an empty reply";
}

Reply Decoder::reply(const Target& target) const {
  Reply reply{.message = {.text = text_, .reasoning = reasoning_}, .usage = usage_};
  if (target.provider.api == Api::chat)
    InlineReasoning::splitAtLoneClosingTag(reply.message.text, reply.message.reasoning);
  std::set<std::string> ids;
  for (const PartialCall& partial : calls_) {
    ToolCall call = finishCall(partial);
    if (call.id.empty() || !ids.insert(call.id).second) call.id = "call_" + randomHex(8);
    reply.message.toolCalls.push_back(std::move(call));
  }
  Json data{{"api", apiName(target.provider.api)}, {"model", target.name()}};
  saveProviderData(data);
  if (nestingOf(data) <= deepestValue) reply.message.providerData = std::move(data);

  if (!calls_.empty()) reply.stopReason = StopReason::toolCalls;
  if (cutOff_) reply.stopReason = StopReason::length;
  if (refused_) reply.stopReason = StopReason::refusal;
  reply.flaw = flawOf(reply.message);
  return reply;
}

}  // namespace lockstep::model
