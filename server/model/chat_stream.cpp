#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "server/model/decoder.hpp"

namespace lockstep::model {
namespace {

class ChatDecoder final : public Decoder {
  void onEvent(const Json& chunk) override {
    const Json& choice = chunk["choices"].item(0);
    if (!choice["error"].isNull()) {
      fail(ProviderError::from(choice));
      return;
    }
    for (const auto& [key, value] : choice["delta"].members()) takeDelta(key, value);
    // OpenRouter calls this an error, and keeps Gemini's own reason beside it.
    const std::string& native = choice["native_finish_reason"].text();
    takeFinish(native == "MALFORMED_FUNCTION_CALL" ? native : choice["finish_reason"].text());
    if (chunk["usage"].isObject()) takeUsage(chunk["usage"]);
  }

  void takeDelta(const std::string& key, const Json& value) {
    if (key == "content") {
      addText(value.text());
      for (const Json& part : value.items()) takeContentPart(part);
    } else if (key == "reasoning" || key == "reasoning_content") {
      takeReasoning(key, value.text());
    } else if (key == "tool_calls") {
      for (const Json& fragment : value.items()) takeCallFragment(fragment);
    } else if (key == "reasoning_details") {
      for (const Json& detail : value.items()) takeDetail(detail);
    } else if (key == "refusal" && !value.text().empty()) {
      addText(value.text());
      markRefused();
    }
  }

  void takeContentPart(const Json& part) {
    addText(part["text"].text());
    for (const Json& thought : part["thinking"].items())
      takeReasoning("content", thought["text"].text());
  }

  /// Some servers send the same text in two fields, so only the first field counts.
  void takeReasoning(std::string_view field, const std::string& text) {
    if (reasoningField_.empty() && !text.empty()) reasoningField_ = field;
    if (field == reasoningField_) addReasoning(text);
  }

  /// A block of reasoning comes in pieces with its signature last, and must go back whole.
  void takeDetail(const Json& detail) {
    const bool continues = !details_.empty() && detail["type"].text() != "reasoning.encrypted" &&
                           details_.back()["type"] == detail["type"] &&
                           details_.back()["index"] == detail["index"] &&
                           details_.back()["signature"].text().empty();
    if (!continues) {
      details_.push_back(detail);
      return;
    }
    for (const auto& [key, value] : detail.members()) {
      if (key == "text" || key == "summary") {
        details_.back().edit(key).editText() += value.text();
      } else if (!value.isNull()) {
        details_.back().set(key, value);
      }
    }
  }

  void takeCallFragment(const Json& fragment) {
    const Json& function = fragment["function"];
    const size_t position = positionOf(fragment);
    PartialCall& call = calls()[position];
    if (call.id.empty()) call.id = fragment["id"].text();
    if (call.name.empty()) call.name = function["name"].text();
    const Json& arguments = function["arguments"];
    call.arguments += arguments.isObject() ? arguments.dump() : arguments.text();
    if (fragment["extra_content"].isObject()) {
      callExtras_.resize(std::max(callExtras_.size(), position + 1));
      callExtras_[position] = fragment["extra_content"];
    }
  }

  /// Some servers give no index, or the same one to every call. There a name starts a new call,
  /// unless its id shows that it only repeats the last.
  size_t positionOf(const Json& fragment) {
    const int64_t index = fragment["index"].integer(-1);
    if (const auto known = positions_.find(index); known != positions_.end()) {
      const PartialCall& call = calls()[known->second];
      const std::string& id = fragment["id"].text();
      const bool named = !fragment["function"]["name"].text().empty() && !call.name.empty();
      const bool another = id.empty() ? index < 0 : id != call.id;
      if (!named || !another) return known->second;
    }
    return positions_[index] = addCall({});
  }

  void takeFinish(const std::string& reason) {
    if (reason.empty()) return;
    finished_ = true;
    const auto isOneOf = [lower = asciiLower(reason)](std::initializer_list<const char*> names) {
      return std::ranges::count(names, lower) > 0;
    };
    if (isOneOf({"length", "model_length", "max_tokens"})) {
      markCutOff();
    } else if (isOneOf(
                   {"content_filter", "safety", "recitation", "prohibited_content", "refusal"})) {
      markRefused();
    } else if (isOneOf({"error", "insufficient_system_resource"})) {
      fail({.message = "the reply ended with the reason " + reason, .type = "server_error"});
    } else if (!isOneOf(
                   {"stop", "eos", "eos_token", "end", "end_turn", "stop_sequence", "complete"})) {
      markOddEnding(reason);
    }
  }

  /// With the user's own key, OpenRouter's charge is only its fee.
  static std::optional<double> chargeIn(const Json& usage) {
    if (!usage["cost"].isNumber()) return std::nullopt;
    const Json& upstream = usage["cost_details"]["upstream_inference_cost"];
    return std::clamp(usage["cost"].number() + (usage["is_byok"].boolean() ? upstream.number() : 0),
                      0.0, 1e9);
  }

  void takeUsage(const Json& usage) {
    const int64_t input = tokenCount(usage["prompt_tokens"]);
    // xAI counts reasoning in the total only.
    setUsage({.input = input,
              .output = std::max(tokenCount(usage["completion_tokens"]),
                                 tokenCount(usage["total_tokens"]) - input),
              .cached = std::max(tokenCount(usage["prompt_tokens_details"]["cached_tokens"]),
                                 tokenCount(usage["prompt_cache_hit_tokens"])),
              .cacheWrite = tokenCount(usage["prompt_tokens_details"]["cache_write_tokens"]),
              .cost = chargeIn(usage)});
  }

  bool mayStopHere() const override { return finished_; }

  void saveProviderData(Json& data) const override {
    if (!reasoningField_.empty()) data.set("reasoningField", reasoningField_);
    if (!details_.empty()) data.set("reasoningDetails", details_);
    if (!callExtras_.empty()) data.set("callExtras", callExtras_);
  }

  std::map<int64_t, size_t> positions_;
  std::string reasoningField_;
  Json::Array details_;
  /// By the call's position. Gemini's signatures are in these.
  Json::Array callExtras_;
  bool finished_ = false;
};

}  // namespace

std::unique_ptr<Decoder> makeChatDecoder() { return std::make_unique<ChatDecoder>(); }

}  // namespace lockstep::model
