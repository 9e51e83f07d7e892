#include "server/model/bound_reasoning.hpp"

#include <algorithm>

namespace lockstep::model {

namespace {

void dropClaudesThinking(Json& data) {
  if (data.contains("blocks")) {
    std::erase_if(data.edit("blocks").editItems(),
                  [](const Json& block) { return block["type"].text().ends_with("thinking"); });
  }
  // The same thinking, as OpenRouter passes it on.
  const auto isClaudes = [](const Json& detail) {
    return detail["format"].text().starts_with("anthropic");
  };
  if (std::ranges::any_of(data["reasoningDetails"].items(), isClaudes)) {
    data.erase("reasoningDetails");
    data.erase("reasoningField");
  }
}

}  // namespace

void dropBoundReasoning(std::span<Message> messages) {
  for (Message& message : messages) {
    if (auto* reply = std::get_if<AssistantMessage>(&message))
      dropClaudesThinking(reply->providerData);
  }
}

}  // namespace lockstep::model
