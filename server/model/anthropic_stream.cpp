#include <map>

#include "server/model/decoder.hpp"

namespace lockstep::model {
namespace {

class AnthropicDecoder final : public Decoder {
  struct Block {
    /// As it started, with the deltas added.
    Json content;
    std::optional<size_t> call;
  };

  void onEvent(const Json& event) override {
    const std::string& type = event["type"].text();
    const auto block = blocks_.find(event["index"].integer());
    if (type == "content_block_delta") {
      takeDelta(blocks_[event["index"].integer()], event["delta"]);
    } else if (type == "content_block_start") {
      startBlock(blocks_[event["index"].integer()], event["content_block"]);
    } else if (type == "content_block_stop" && block != blocks_.end()) {
      stopBlock(block->second);
    } else if (type == "message_start") {
      takeUsage(event["message"]["usage"]);
    } else if (type == "message_delta") {
      takeStop(event["delta"]);
      takeUsage(event["usage"]);
    } else if (type == "message_stop") {
      end();
    }
  }

  void startBlock(Block& block, const Json& content) {
    block.content = content;
    addText(content["text"].text());
    addReasoning(content["thinking"].text());
    if (content["type"].text() == "tool_use") {
      block.call =
          addCall({.id = content["id"].text(), .name = content["name"].text(), .open = true});
    }
  }

  void takeDelta(Block& block, const Json& delta) {
    for (const auto& [key, value] : delta.members()) {
      if (key == "text" || key == "thinking" || key == "signature") {
        block.content.edit(key).editText() += value.text();
      }
    }
    addText(delta["text"].text());
    addReasoning(delta["thinking"].text());
    if (block.call) calls()[*block.call].arguments += delta["partial_json"].text();
  }

  void stopBlock(const Block& block) {
    if (!block.call) return;
    PartialCall& call = calls()[*block.call];
    call.open = false;
    // Compatible servers may give the whole input at the start.
    const Json& input = block.content["input"];
    if (call.arguments.empty() && input.isObject()) call.arguments = input.dump();
  }

  void takeStop(const Json& delta) {
    const std::string& reason = delta["stop_reason"].text();
    stopped_ = stopped_ || !reason.empty();
    if (reason == "schema_enforcement_failed") markCallsUnfit();
    if (reason == "max_tokens" || reason == "model_context_window_exceeded") {
      markCutOff();
    } else if (reason == "refusal") {
      markRefused();
      if (text().empty()) addText(delta["stop_details"]["explanation"].text());
    } else if (!reason.empty() && reason != "end_turn" && reason != "stop_sequence") {
      markOddEnding(reason);
    }
  }

  /// Each count replaces the one before it.
  void takeUsage(const Json& usage) {
    if (!usage.isObject()) return;
    const auto update = [&](int64_t& count, std::string_view key) {
      if (usage[key].isNumber()) count = tokenCount(usage[key]);
    };
    update(uncached_, "input_tokens");
    update(cacheWrites_, "cache_creation_input_tokens");
    update(cacheReads_, "cache_read_input_tokens");
    update(output_, "output_tokens");
    setUsage({.input = uncached_ + cacheWrites_ + cacheReads_,
              .output = output_,
              .cached = cacheReads_,
              .cacheWrite = cacheWrites_});
  }

  bool mayStopHere() const override { return stopped_; }

  /// Thinking must go back in its place among the other blocks, so their order is kept with it.
  void saveProviderData(Json& data) const override {
    Json layout = Json::array();
    bool hasThinking = false;
    for (const auto& [index, block] : blocks_) {
      const std::string& type = block.content["type"].text();
      if (block.call) {
        layout.push({{"type", type}});
      } else if (type == "text") {
        Json entry{{"type", type}};
        if (block.content["text"].text() != text()) entry.set("text", block.content["text"].text());
        layout.push(std::move(entry));
      } else if (type == "redacted_thinking" || (type == "thinking" && isSigned(block))) {
        layout.push(block.content);
        hasThinking = true;
      }
    }
    if (hasThinking) data.set("blocks", std::move(layout));
  }

  /// Thinking that was cut off has no signature, and would be rejected.
  static bool isSigned(const Block& block) { return !block.content["signature"].text().empty(); }

  std::map<int64_t, Block> blocks_;
  int64_t uncached_ = 0;
  int64_t cacheWrites_ = 0;
  int64_t cacheReads_ = 0;
  int64_t output_ = 0;
  bool stopped_ = false;
};

}  // namespace

std::unique_ptr<Decoder> makeAnthropicDecoder() { return std::make_unique<AnthropicDecoder>(); }

}  // namespace lockstep::model
