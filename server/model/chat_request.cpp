#include <utility>

#include "server/model/encoder.hpp"

namespace lockstep::model {
namespace {

Json chatTextPart(const std::string& text) { return {{"type", "text"}, {"text", text}}; }

class ChatHistory final : public History {
 public:
  ChatHistory(const Target& target, const std::string& system)
      : dialect_(target.provider.dialect),
        marksForCache_(dialect_ == Dialect::openrouter && target.model.starts_with("anthropic/")),
        replay_(target) {
    if (isBlank(system)) return;
    items_.push_back({{"role", "system"}, {"content", system}});
    markForCache(items_.back());
  }

  void operator()(const UserMessage& message) override {
    endResults();
    if (!isBlank(message.text)) addUser(items_, message.text, message.images);
  }

  void operator()(const AssistantMessage& message) override {
    endResults();
    if (isBlank(message.text) && message.toolCalls.empty()) return;
    const Json& own = replay_.ownData(message);
    Json item{{"role", "assistant"},
              {"content", message.text.empty() ? Json() : Json(message.text)}};
    addReasoning(message, own, item);
    for (size_t index = 0; index < message.toolCalls.size(); ++index) {
      item.edit("tool_calls").push(encodeCall(message.toolCalls[index], own, index));
    }
    items_.push_back(std::move(item));
  }

  void operator()(const ToolResult& result) override {
    items_.push_back({{"role", "tool"},
                      {"tool_call_id", replay_.resultId(result)},
                      {"content", result.content}});
    resultImages_.insert(resultImages_.end(), result.images.begin(), result.images.end());
  }

  Json::Array items() const override {
    Json::Array ended = items_;
    addResultImages(ended);
    if (!ended.empty()) markForCache(ended.back());
    return ended;
  }

 private:
  /// A tool's message cannot hold images, so they follow the last of a step's results.
  void addResultImages(Json::Array& list) const {
    if (!resultImages_.empty())
      addUser(list, "The images of those results, in order:", resultImages_);
  }

  void endResults() {
    addResultImages(items_);
    resultImages_.clear();
  }

  /// Claude caches only up to a mark, also behind OpenRouter.
  void markForCache(Json& message) const {
    Json& content = message.edit("content");
    if (!marksForCache_ || content.text().empty()) return;
    Json part = chatTextPart(content.text());
    part.set("cache_control", {{"type", "ephemeral"}});
    content.push(std::move(part));
  }

  void addUser(Json::Array& list, const std::string& text, const Images& images) const {
    if (lastRole(list) == "tool" && dialect_ == Dialect::mistral) {
      list.push_back({{"role", "assistant"}, {"content", "Noted."}});
    }
    // Many local models' templates insist that roles alternate.
    if (lastRole(list) != "user") list.push_back({{"role", "user"}});
    Json& content = list.back().edit("content");
    if (images.empty() && !content.isArray()) {
      content.editText().append(content.text().empty() ? "" : "\n\n").append(text);
      return;
    }
    if (content.isString()) content.push(chatTextPart(content.text()));
    content.push(chatTextPart(text));
    for (const auto& image : images)
      content.push({{"type", "image_url"}, {"image_url", {{"url", dataUrlOf(image)}}}});
  }

  static std::string_view lastRole(const Json::Array& list) {
    return list.empty() ? std::string_view() : list.back()["role"].text();
  }

  /// Reasoning goes back the way it came: servers reject each other's fields.
  void addReasoning(const AssistantMessage& message, const Json& own, Json& item) const {
    const std::string& field = own["reasoningField"].text();
    if (own.contains("reasoningDetails")) {
      item.set("reasoning_details", own["reasoningDetails"]);
    } else if (field == "content") {
      Json thinking{{"type", "thinking"}};
      thinking.edit("thinking").push(chatTextPart(message.reasoning));
      Json& parts = item.edit("content").push(std::move(thinking));
      if (!message.text.empty()) parts.push(chatTextPart(message.text));
    } else if (!field.empty()) {
      item.set(field, message.reasoning);
    } else if (dialect_ == Dialect::deepseek) {
      item.set("reasoning_content", "");
    }
  }

  Json encodeCall(const ToolCall& call, const Json& own, size_t index) {
    Json item{{"id", replay_.callId(call, !own.isNull())},
              {"type", "function"},
              {"function",
               {{"name", Replay::toolName(call.name)}, {"arguments", call.arguments.dump()}}}};
    if (const Json& extra = own["callExtras"].item(index); !extra.isNull()) {
      item.set("extra_content", extra);
    } else if (dialect_ == Dialect::gemini && own.isNull() && index == 0) {
      // Google's stand-in for the signature of a call that another model made.
      item.edit("extra_content")
          .edit("google")
          .set("thought_signature", "skip_thought_signature_validator");
    }
    return item;
  }

  Dialect dialect_;
  bool marksForCache_;
  Replay replay_;
  Images resultImages_;
};

}  // namespace

std::unique_ptr<History> chatHistory(const Target& target, const std::string& system) {
  return std::make_unique<ChatHistory>(target, system);
}

Json encodeChat(const Target& target, const Request& request, Json::Array items) {
  const Provider& provider = target.provider;
  const bool openai = provider.dialect == Dialect::openai;
  Json body{{"model", target.model}, {"stream", true}};
  // Mistral rejects the option, and sends the usage anyway.
  if (provider.dialect != Dialect::mistral) body.set("stream_options", {{"include_usage", true}});
  body.setIfPresent(openai ? "max_completion_tokens" : "max_tokens", target.outputLimit());
  if (openai && !request.cacheKey.empty()) body.set("prompt_cache_key", request.cacheKey);
  for (const ToolDefinition& tool : request.tools) {
    Json function{
        {"name", tool.name}, {"description", tool.description}, {"parameters", tool.inputSchema}};
    body.edit("tools").push({{"type", "function"}, {"function", std::move(function)}});
  }

  body.set("messages", std::move(items));
  return body;
}

}  // namespace lockstep::model
