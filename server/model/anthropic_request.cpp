#include <utility>

#include "server/model/encoder.hpp"

namespace lockstep::model {
namespace {

void markCacheEnd(Json& block) { block.set("cache_control", {{"type", "ephemeral"}}); }

bool isThinking(const Json& block) { return block["type"].text().ends_with("thinking"); }

Json anthropicImage(const events::ContentPart& image) {
  return {{"type", "image"},
          {"source", {{"type", "base64"}, {"media_type", image.mimeType}, {"data", image.data}}}};
}

class AnthropicHistory final : public History {
 public:
  explicit AnthropicHistory(const Target& target) : replay_(target) {}

  void operator()(const UserMessage& message) override {
    for (const auto& image : message.images) blocksOf("user").push_back(anthropicImage(image));
    if (!isBlank(message.text))
      blocksOf("user").push_back({{"type", "text"}, {"text", message.text}});
  }

  void operator()(const AssistantMessage& message) override {
    const Json& own = replay_.ownData(message);
    Json::Array blocks;
    auto call = message.toolCalls.begin();
    const auto addText = [&](const std::string& text) {
      if (!isBlank(text)) blocks.push_back({{"type", "text"}, {"text", text}});
    };
    if (!own.contains("blocks")) addText(message.text);
    for (const Json& entry : own["blocks"].items()) {
      if (isThinking(entry)) {
        blocks.push_back(entry);
      } else if (entry["type"].text() == "text") {
        addText(entry.contains("text") ? entry["text"].text() : message.text);
      } else if (call != message.toolCalls.end()) {
        blocks.push_back(encodeCall(*call++, true));
      }
    }
    while (call != message.toolCalls.end()) blocks.push_back(encodeCall(*call++, !own.isNull()));
    // A reply that was cut off may end in thinking, which the API does not take back.
    while (!blocks.empty() && isThinking(blocks.back())) blocks.pop_back();
    for (Json& block : blocks) blocksOf("assistant").push_back(std::move(block));
  }

  void operator()(const ToolResult& result) override {
    Json block{{"type", "tool_result"},
               {"tool_use_id", replay_.resultId(result)},
               {"content", result.content}};
    if (!result.images.empty()) {
      Json& parts = block.edit("content").push({{"type", "text"}, {"text", result.content}});
      for (const auto& image : result.images) parts.push(anthropicImage(image));
    }
    if (result.isError) block.set("is_error", true);
    blocksOf("user").push_back(std::move(block));
  }

  /// Marks the end of this request and of the one before: the API looks back only so many blocks
  /// from a mark, and one step with many calls can add more.
  Json::Array items() const override {
    Json::Array marked = items_;
    int marks = 2;
    for (auto message = marked.rbegin(); message != marked.rend() && marks > 0; ++message) {
      if ((*message)["role"].text() != "user") continue;
      markCacheEnd(message->edit("content").editItems().back());
      --marks;
    }
    return marked;
  }

 private:
  /// Of the last message if it has this role, and otherwise of a new one.
  Json::Array& blocksOf(std::string_view role) {
    if (items_.empty() || items_.back()["role"].text() != role) {
      items_.push_back({{"role", role}});
    }
    return items_.back().edit("content").editItems();
  }

  Json encodeCall(const ToolCall& call, bool own) {
    return {{"type", "tool_use"},
            {"id", replay_.callId(call, own)},
            {"name", Replay::toolName(call.name)},
            {"input", call.arguments}};
  }

  Replay replay_;
};

}  // namespace

std::unique_ptr<History> anthropicHistory(const Target& target) {
  return std::make_unique<AnthropicHistory>(target);
}

Json encodeAnthropic(const Target& target, const Request& request, Json::Array items) {
  Json body{{"model", target.model}, {"stream", true}, {"max_tokens", target.replyTokens()}};
  for (const ToolDefinition& tool : request.tools) {
    body.edit("tools").push({{"name", tool.name},
                             {"description", tool.description},
                             {"input_schema", tool.inputSchema}});
  }
  if (!isBlank(request.system)) {
    // This mark covers the tools too, and outlasts a compaction.
    Json system{{"type", "text"}, {"text", request.system}};
    markCacheEnd(system);
    body.edit("system").push(std::move(system));
  }
  body.set("messages", std::move(items));
  return body;
}

}  // namespace lockstep::model
