#include <algorithm>
#include <utility>

#include "server/model/encoder.hpp"

namespace lockstep::model {
namespace {

Json responsesContent(const std::string& text, const Images& images) {
  Json parts = Json::array();
  parts.push({{"type", "input_text"}, {"text", text}});
  for (const auto& image : images)
    parts.push({{"type", "input_image"}, {"image_url", dataUrlOf(image)}, {"detail", "auto"}});
  return parts;
}

class ResponsesHistory final : public History {
 public:
  explicit ResponsesHistory(const Target& target) : replay_(target) {}

  void operator()(const UserMessage& message) override {
    if (isBlank(message.text)) return;
    Json item{{"type", "message"}, {"role", "user"}};
    item.set("content", responsesContent(message.text, message.images));
    items_.push_back(std::move(item));
  }

  void operator()(const AssistantMessage& message) override {
    const Json& own = replay_.ownData(message);
    const Json::Array& layout = own["items"].items();
    const size_t start = items_.size();
    const auto isMessage = [](const Json& entry) { return entry["type"].text() == "message"; };
    if (std::none_of(layout.begin(), layout.end(), isMessage)) addText(message.text, {});

    auto call = message.toolCalls.begin();
    followsReasoning_ = false;
    for (const Json& entry : layout) {
      if (entry["type"].text() == "reasoning") {
        items_.push_back(entry);
        followsReasoning_ = true;
      } else if (isMessage(entry)) {
        addText(entry.contains("text") ? entry["text"].text() : message.text, entry);
      } else if (call != message.toolCalls.end()) {
        addCall(*call++, entry, true);
      }
    }
    while (call != message.toolCalls.end()) addCall(*call++, {}, !own.isNull());
    // The API rejects reasoning that nothing follows, as when a reply was cut off in it.
    while (items_.size() > start && items_.back()["type"].text() == "reasoning") items_.pop_back();
  }

  void operator()(const ToolResult& result) override {
    items_.push_back(
        {{"type", "function_call_output"},
         {"call_id", replay_.resultId(result)},
         {"output", result.images.empty() ? Json(result.content)
                                          : responsesContent(result.content, result.images)}});
  }

 private:
  void addText(const std::string& text, const Json& entry) {
    if (text.empty()) return;
    Json item{{"type", "message"}, {"role", "assistant"}, {"status", "completed"}};
    item.edit("content").push(
        {{"type", "output_text"}, {"text", text}, {"annotations", Json::array()}});
    // The API's type needs an id, and the message's own may come back only with its reasoning.
    item.set("id", "msg_" + std::to_string(++answers_));
    if (entry.contains("phase")) item.set("phase", entry["phase"]);
    add(std::move(item), entry);
  }

  void addCall(const ToolCall& call, const Json& entry, bool own) {
    add({{"type", "function_call"},
         {"call_id", replay_.callId(call, own)},
         {"name", Replay::toolName(call.name)},
         {"arguments", call.arguments.dump()}},
        entry);
  }

  /// The API pairs reasoning with what follows it by their ids, and rejects either one alone.
  void add(Json item, const Json& entry) {
    if (followsReasoning_ && entry["id"].isString()) item.set("id", entry["id"]);
    items_.push_back(std::move(item));
  }

  Replay replay_;
  bool followsReasoning_ = false;
  size_t answers_ = 0;
};

}  // namespace

std::unique_ptr<History> responsesHistory(const Target& target) {
  return std::make_unique<ResponsesHistory>(target);
}

Json encodeResponses(const Target& target, const Request& request, Json::Array items) {
  Json body{{"model", target.model}, {"stream", true}, {"store", false}};
  body.edit("include").push("reasoning.encrypted_content");
  body.setIfPresent("max_output_tokens", target.outputLimit());
  if (!request.cacheKey.empty()) body.set("prompt_cache_key", request.cacheKey);
  for (const ToolDefinition& tool : request.tools) {
    // Strict mode would make every optional argument required.
    body.edit("tools").push({{"type", "function"},
                             {"name", tool.name},
                             {"description", tool.description},
                             {"parameters", tool.inputSchema},
                             {"strict", false}});
  }
  if (!isBlank(request.system)) body.set("instructions", request.system);
  body.set("input", std::move(items));
  return body;
}

}  // namespace lockstep::model
