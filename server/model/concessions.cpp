#include "server/model/concessions.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace lockstep::model {
namespace {

/// Providers point to a tool by its name or by its position.
bool blamesTool(const ProviderError& error, const std::string& name, size_t index) {
  const std::string lower = asciiLower(name);
  // Gemini's positions are all within one entry of `tools`.
  if (error.mentions({"function_declarations["}))
    return error.mentions({fmt::format("function_declarations[{}]", index)});
  return error.mentions({fmt::format("tools.{}.", index), fmt::format("tools[{}]", index)}) ||
         (error.mentions({"schema", "parameters"}) &&
          error.mentions({fmt::format("'{}'", lower), fmt::format("\"{}\"", lower),
                          fmt::format("`{}`", lower), fmt::format("tool {} ", lower)}));
}

}  // namespace

std::vector<Remedy> remediesFor(const ProviderError& error, const Concessions& made,
                                std::span<const ToolDefinition> tools) {
  std::vector<Remedy> remedies;
  const auto offer = [&](bool Concessions::* part, const char* description) {
    if (made.*part) return;
    remedies.push_back({made, description});
    remedies.back().concessions.*part = true;
  };
  for (size_t index = 0; index < tools.size(); ++index) {
    const std::string& name = tools[index].name;
    if (made.schemas.contains(name) || !blamesTool(error, name, index)) continue;
    remedies.push_back({made, fmt::format("Trying again with the schema of {} in words.", name)});
    remedies.back().concessions.schemas.insert(name);
  }
  const bool aboutSignatures =
      error.mentions({"signature", "encrypted", "different conversation", "redacted_thinking"}) ||
      (error.mentions({"reasoning", "thinking"}) && error.mentions({"item", "modified"}));
  if (aboutSignatures) {
    offer(&Concessions::signatures, "Trying again without the model's earlier reasoning.");
    return remedies;
  }
  if (error.mentions({"summar"}))
    offer(&Concessions::reasoningSummary, "Trying again without a summary of its reasoning.");
  if (error.mentions({"effort", "thinking", "reasoning", "output_config", "chat_template_kwargs"}))
    offer(&Concessions::effort, "Trying again without `effort`.");
  if (error.mentions({"max_tokens", "max_completion_tokens", "max_output_tokens"}))
    offer(&Concessions::outputLimit, "Trying again with a lower output limit.");
  return remedies;
}

}  // namespace lockstep::model
