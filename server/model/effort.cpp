#include "server/model/effort.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace lockstep::model {
namespace {

using config::Effort;

constexpr std::array<std::string_view, 7> effortLadder = {"none", "minimal", "low", "medium",
                                                          "high", "xhigh",   "max"};

/// A tie goes to the higher level, and only `off` can come to "none". Empty if there is no level.
std::string_view nearestLevel(Effort effort, const std::vector<std::string>& levels) {
  constexpr std::array<int, 5> rungs = {0, 2, 3, 4, 6};
  const int wanted = rungs.at(static_cast<size_t>(effort));
  std::string_view nearest;
  int distance = static_cast<int>(effortLadder.size());
  for (int rung = effort == Effort::off ? 0 : 1; rung < std::ssize(effortLadder); ++rung) {
    const std::string_view level = effortLadder.at(static_cast<size_t>(rung));
    if (std::ranges::count(levels, level) == 0 || std::abs(rung - wanted) > distance) continue;
    nearest = level;
    distance = std::abs(rung - wanted);
  }
  return nearest;
}

/// With a budget, a run of tool calls must have begun with thinking. It has none if another model
/// began it, or if that thinking had to be left out.
bool beganWithoutThinking(const Json::Array& messages) {
  const auto startsWith = [&](size_t index, std::string_view type) {
    return messages[index]["content"].item(0)["type"].text().ends_with(type);
  };
  size_t first = messages.size();
  for (size_t end = first; end >= 2 && startsWith(end - 1, "tool_result"); end -= 2)
    first = end - 2;
  return first < messages.size() && !startsWith(first, "thinking");
}

void addClaudeEffort(Json& body, const Target& target, std::string_view level, bool chosen) {
  if (level == "none") {
    body.set("thinking", {{"type", "disabled"}});
  } else if (target.facts.thinkingBudget.value_or(false)) {
    constexpr int64_t leastBudget = 1024;
    int64_t budget = level == "medium" ? 8192 : 2048;
    if (level == "high") budget = 16'384;
    if (level == "xhigh" || level == "max") budget = 32'768;
    // Thinking counts towards the output limit, which must leave room for the answer.
    budget = std::min(budget, body["max_tokens"].integer() * 3 / 4);
    if (budget >= leastBudget && !beganWithoutThinking(body["messages"].items()))
      body.set("thinking", {{"type", "enabled"}, {"budget_tokens", budget}});
  } else {
    body.set("thinking", {{"type", "adaptive"}, {"display", "summarized"}});
    if (chosen) body.edit("output_config").set("effort", level);
  }
}

void addChatEffort(Json& body, Dialect dialect, std::string_view level) {
  const bool thinks = level != "none";
  if (dialect == Dialect::openrouter) {
    body.edit("reasoning").set("effort", level);
    return;
  }
  if (dialect == Dialect::deepseek) {
    body.edit("thinking").set("type", thinks ? "enabled" : "disabled");
  } else if (dialect == Dialect::chatTemplate) {
    body.edit("chat_template_kwargs").set("enable_thinking", thinks);
  }
  const bool hasSwitch = dialect == Dialect::deepseek || dialect == Dialect::chatTemplate;
  if (thinks || !hasSwitch) body.set("reasoning_effort", level);
}

bool setsReasoning(const Json& extraBody) {
  return std::ranges::any_of(extraBody.members(), [](const Json::Member& member) {
    return member.key == "thinking" || member.key.starts_with("reasoning");
  });
}

}  // namespace

void addEffort(Json& body, const Target& target, std::optional<Effort> effort) {
  const Provider& provider = target.provider;
  if (!effort && (!target.facts.efforts || setsReasoning(provider.settings.extraBody))) return;
  std::vector<std::string> usual = {"none", "low", "medium", "high"};
  if (provider.api == Api::anthropic) usual.emplace_back("max");
  const std::string_view level =
      nearestLevel(effort.value_or(Effort::medium), target.facts.efforts.value_or(usual));
  if (level.empty()) return;
  if (provider.api == Api::anthropic) {
    addClaudeEffort(body, target, level, effort.has_value());
  } else if (provider.api == Api::responses) {
    body.edit("reasoning").set("effort", level);
    if (level != "none") body.edit("reasoning").set("summary", "auto");
  } else {
    addChatEffort(body, provider.dialect, level);
  }
}

}  // namespace lockstep::model
