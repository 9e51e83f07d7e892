#include <map>

#include "server/model/decoder.hpp"

namespace lockstep::model {
namespace {

class ResponsesDecoder final : public Decoder {
  struct Item {
    /// As `response.output_item.done` gave it. The closing event has another ciphertext.
    Json content;
    bool done = false;
    std::optional<size_t> call;
  };

  void onEvent(const Json& event) override {
    const std::string& type = event["type"].text();
    const std::string& delta = event["delta"].text();
    if (type == "response.output_text.delta" || type == "response.refusal.delta") {
      addText(delta);
      textWasStreamed_ = true;
    } else if (type == "response.reasoning_summary_text.delta" ||
               type == "response.reasoning_text.delta") {
      addReasoning(delta);
    } else if (type == "response.reasoning_summary_part.added") {
      if (!reasoning().empty()) addReasoning("\n\n");
    } else if (type == "response.function_call_arguments.delta") {
      if (const auto call = itemOf(event).call) calls()[*call].arguments += delta;
    } else if (type == "response.output_item.added") {
      takeItem(itemOf(event), event["item"], false);
    } else if (type == "response.output_item.done") {
      takeItem(itemOf(event), event["item"], true);
    } else if (type == "response.completed" || type == "response.incomplete") {
      takeEnd(event["response"], type == "response.incomplete");
    } else if (type == "response.failed") {
      const Json& error = event["response"]["error"];
      if (error.isNull()) {
        // Azure says why in an event that follows.
        expectError({.message = "the response failed", .type = "server_error"});
      } else {
        fail(ProviderError::from(error));
      }
    }
  }

  /// An event without an index is about the item in progress.
  Item& itemOf(const Json& event) { return items_[event["output_index"].integer(itemsDone_)]; }

  void takeItem(Item& item, const Json& content, bool done) {
    if (item.done) return;
    item.content = content;
    item.done = done;
    itemsDone_ += done ? 1 : 0;
    const std::string& type = content["type"].text();
    if (type == "function_call") {
      if (!item.call) item.call = addCall({});
      PartialCall& call = calls()[*item.call];
      call.id = content["call_id"].text();
      call.name = content["name"].text();
      if (!content["arguments"].text().empty()) call.arguments = content["arguments"].text();
      call.open = !done || content["status"].text() == "incomplete";
    } else if (type == "message" && done) {
      if (!textWasStreamed_) addText(textOf(content));
      for (const Json& part : content["content"].items()) {
        if (part["type"].text() == "refusal") markRefused();
      }
    }
  }

  static std::string textOf(const Json& message) {
    std::string text;
    for (const Json& part : message["content"].items()) {
      text.append(part["text"].text()).append(part["refusal"].text());
    }
    return text;
  }

  void takeEnd(const Json& response, bool incomplete) {
    // A compatible server may give an item only here.
    const Json::Array& output = response["output"].items();
    for (auto index = static_cast<size_t>(itemsDone_); index < output.size(); ++index) {
      takeItem(items_[static_cast<int64_t>(index)], output[index], true);
    }
    if (response["incomplete_details"]["reason"].text() == "content_filter") {
      markRefused();
    } else if (incomplete) {
      markCutOff();
    }
    if (const Json& usage = response["usage"]; usage.isObject()) {
      setUsage({.input = tokenCount(usage["input_tokens"]),
                .output = tokenCount(usage["output_tokens"]),
                .cached = tokenCount(usage["input_tokens_details"]["cached_tokens"]),
                .cacheWrite = tokenCount(usage["input_tokens_details"]["cache_write_tokens"])});
    }
    end();
  }

  /// Reasoning items whole, and of the others what the message does not hold already.
  void saveProviderData(Json& data) const override {
    for (const auto& [index, item] : items_) {
      const Json& content = item.content;
      const std::string& type = content["type"].text();
      if (type == "reasoning") {
        // Nothing is stored at the provider, so an item with neither its ciphertext nor its
        // text would be rejected.
        const bool whole =
            !content["encrypted_content"].text().empty() || !content["content"].items().empty();
        if (item.done && whole) data.edit("items").push(content);
      } else if (type == "message" || type == "function_call") {
        Json entry{{"type", type}, {"id", content["id"]}};
        if (content["phase"].isString()) entry.set("phase", content["phase"]);
        if (type == "message" && item.done && textOf(content) != text())
          entry.set("text", textOf(content));
        data.edit("items").push(std::move(entry));
      }
    }
  }

  std::map<int64_t, Item> items_;
  int64_t itemsDone_ = 0;
  bool textWasStreamed_ = false;
};

}  // namespace

std::unique_ptr<Decoder> makeResponsesDecoder() { return std::make_unique<ResponsesDecoder>(); }

}  // namespace lockstep::model
