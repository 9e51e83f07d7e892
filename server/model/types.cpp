#include "server/model/types.hpp"

#include <fmt/format.h>

#include <utility>

namespace lockstep::model {

std::string dollars(double amount) {
  return fmt::format("${:.{}f}", amount, amount > 0 && amount < 0.01 ? 4 : 2);
}

events::ModelMessage AssistantMessage::toEvent() const {
  events::ModelMessage logged{.text = text, .reasoning = reasoning, .providerData = providerData};
  for (const ToolCall& call : toolCalls) {
    logged.toolCalls.push_back({call.id, call.name, call.arguments, call.defect});
  }
  return logged;
}

AssistantMessage AssistantMessage::fromEvent(events::ModelMessage logged) {
  AssistantMessage message{.text = std::move(logged.text),
                           .reasoning = std::move(logged.reasoning),
                           .providerData = std::move(logged.providerData)};
  for (events::RequestedCall& call : logged.toolCalls) {
    Json arguments = call.arguments.isObject() ? std::move(call.arguments) : Json::object();
    message.toolCalls.push_back({call.id, call.name, std::move(arguments), call.defect});
  }
  return message;
}

}  // namespace lockstep::model
