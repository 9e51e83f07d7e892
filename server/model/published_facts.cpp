#include "server/model/published_facts.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

namespace lockstep::model {
namespace {

/// The first of these that is a plausible number of tokens.
std::optional<int64_t> firstCount(std::initializer_list<const Json*> places) {
  for (const Json* place : places) {
    if (place->integer() > 0 && place->integer() <= 1'000'000'000) return place->integer();
  }
  return std::nullopt;
}

bool lists(const Json& list, const char* word) {
  return std::ranges::find(list.items(), Json(word)) != list.items().end();
}

/// OpenRouter writes its prices as strings, and -1 for one that varies.
std::optional<double> rateOf(const Json& value, double scale) {
  double rate = value.number(-1);
  if (!value.text().empty()) {
    char* end = nullptr;
    rate = std::strtod(value.text().c_str(), &end);
    if (*end != '\0') return std::nullopt;
  }
  rate *= scale;
  return rate >= 0 && rate <= 1e6 ? std::optional(rate) : std::nullopt;
}

/// `keys` name the rates in the order of `Price`.
std::optional<Price> priceOf(const Json& rates, const std::array<const char*, 4>& keys,
                             double scale) {
  const std::optional<double> input = rateOf(rates[keys[0]], scale);
  const std::optional<double> output = rateOf(rates[keys[1]], scale);
  if (!input || !output) return std::nullopt;
  return Price{*input, *output, rateOf(rates[keys[2]], scale), rateOf(rates[keys[3]], scale)};
}

void addClaudeCapabilities(const Json& able, Facts& facts) {
  const auto has = [](const Json& capability) { return capability["supported"].boolean(); };
  const Json& thinking = able["thinking"]["types"];
  facts.vision = has(able["image_input"]);
  const bool budget = !has(thinking["adaptive"]) && has(thinking["enabled"]);
  facts.thinkingBudget = budget;
  std::vector<std::string>& efforts = facts.efforts.emplace();
  if (!has(able["thinking"])) return;
  if (budget || has(thinking["disabled"])) efforts.emplace_back("none");
  for (const char* level : {"low", "medium", "high", "max"}) {
    if (budget || has(able["effort"][level])) efforts.emplace_back(level);
  }
}

Facts factsOfListed(const Json& entry) {
  Facts facts{
      .contextWindow = firstCount({&entry["loaded_context_length"], &entry["max_model_len"],
                                   &entry["max_input_tokens"], &entry["context_window"],
                                   &entry["context_length"]}),
      .maxOutputTokens = firstCount({&entry["max_tokens"], &entry["max_completion_tokens"],
                                     &entry["top_provider"]["max_completion_tokens"]}),
      .price = priceOf(entry["pricing"],
                       {"prompt", "completion", "input_cache_read", "input_cache_write"}, 1e6)};
  // In LM Studio's list, which has a `state`, this is only what the model could be loaded with.
  if (!facts.contextWindow && !entry.contains("state"))
    facts.contextWindow = firstCount({&entry["max_context_length"]});
  if (entry["type"] == "vlm" || entry["type"] == "llm") facts.vision = entry["type"] == "vlm";
  if (const Json& inputs = entry["architecture"]["input_modalities"]; inputs.isArray())
    facts.vision = lists(inputs, "image");
  if (const Json& parameters = entry["supported_parameters"]; parameters.isArray()) {
    facts.efforts.emplace();
    if (lists(parameters, "reasoning")) facts.efforts = {"none", "low", "medium", "high", "xhigh"};
  }
  const Json& able = entry["capabilities"];
  if (able["vision"].isBool()) facts.vision = able["vision"].boolean();
  if (able["thinking"].isObject()) addClaudeCapabilities(able, facts);
  return facts;
}

void addReasoningOptions(const Json& entry, Facts& facts) {
  if (entry["reasoning"] == false) facts.efforts.emplace();
  if (!entry["reasoning_options"].isArray()) return;
  std::vector<std::string>& efforts = facts.efforts.emplace();
  bool budget = false;
  bool toggle = false;
  for (const Json& option : entry["reasoning_options"].items()) {
    budget = budget || option["type"] == "budget_tokens";
    toggle = toggle || option["type"] == "toggle";
    for (const Json& level : option["values"].items()) efforts.push_back(level.text());
  }
  const bool claude = entry["id"].text().find("claude") != std::string::npos;
  // Claude gained adaptive thinking together with the level "max".
  const bool onlyBudget = claude && budget && std::ranges::count(efforts, "max") == 0;
  if (onlyBudget) facts.thinkingBudget = true;
  if (budget && efforts.empty()) efforts = {"low", "medium", "high"};
  if (onlyBudget) efforts.emplace_back("max");
  if (!efforts.empty() && (toggle || (claude && budget))) efforts.insert(efforts.begin(), "none");
}

Facts factsOfModelsDev(const Json& entry) {
  constexpr std::array rates = {"input", "output", "cache_read", "cache_write"};
  const Json& limit = entry["limit"];
  Facts facts{.contextWindow = firstCount({&limit["input"], &limit["context"]}),
              .maxOutputTokens = firstCount({&limit["output"]}),
              .price = priceOf(entry["cost"], rates, 1)};
  const Json& tier = entry["cost"]["tiers"].item(0);
  if (const std::optional<int64_t> above = firstCount({&tier["tier"]["size"]})) {
    facts.longPrice = priceOf(tier, rates, 1);
    if (facts.longPrice) facts.longPrice->above = *above;
  }
  if (const Json& inputs = entry["modalities"]["input"]; inputs.isArray())
    facts.vision = lists(inputs, "image");
  addReasoningOptions(entry, facts);
  return facts;
}

std::vector<std::string> namesAtModelsDev(const std::string& provider) {
  if (provider == "gemini") return {"google"};
  if (provider == "bedrock") return {"amazon-bedrock"};
  if (provider == "vertex") return {"google-vertex", "google-vertex-anthropic"};
  return {provider};
}

}  // namespace

bool namesModel(const std::string& listed, const std::string& model) {
  return listed == model || listed == model + ":latest";
}

std::vector<ListedModel> readModelList(const Json& answer) {
  std::vector<ListedModel> models;
  for (const Json& entry : (answer.isArray() ? answer : answer["data"]).items()) {
    if (entry["id"].text().empty()) continue;
    models.push_back({entry["id"].text(), entry["owned_by"].text(), factsOfListed(entry)});
  }
  return models;
}

Facts readLlamaProperties(const Json& answer) {
  Facts facts{.contextWindow = firstCount({&answer["default_generation_settings"]["n_ctx"]})};
  if (const Json& vision = answer["modalities"]["vision"]; vision.isBool())
    facts.vision = vision.boolean();
  return facts;
}

Facts readOllamaRunning(const Json& answer, const std::string& model) {
  for (const Json& entry : answer["models"].items()) {
    if (namesModel(entry["name"].text(), model) || namesModel(entry["model"].text(), model))
      return {.contextWindow = firstCount({&entry["context_length"]})};
  }
  return {};
}

Facts readOllamaDetails(const Json& answer) {
  const Json& able = answer["capabilities"];
  if (!able.isArray()) return {};
  Facts facts{.vision = lists(able, "vision")};
  // One that thinks does so unasked.
  if (!lists(able, "thinking")) facts.efforts.emplace();
  return facts;
}

std::map<std::string, Facts> readModelsDev(const Json& answer,
                                           const std::vector<std::string>& providers) {
  std::map<std::string, Facts> models;
  for (const std::string& provider : providers) {
    const std::string prefix = provider + "/";
    for (const std::string& theirs : namesAtModelsDev(provider)) {
      for (const auto& [name, entry] : answer[theirs]["models"].members()) {
        if (entry.isObject() && entry["tool_call"].boolean(true))
          models[prefix + name] = factsOfModelsDev(entry);
      }
    }
  }
  return models;
}

}  // namespace lockstep::model
