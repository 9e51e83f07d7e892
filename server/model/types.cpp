#include "server/model/types.hpp"

#include <utility>

namespace lockstep::model {

Json AssistantMessage::toJson() const {
  Json calls = Json::array();
  for (const ToolCall& call : toolCalls) {
    Json item{{"id", call.id}, {"name", call.name}, {"arguments", call.arguments}};
    item.setIfPresent("defect", call.defect);
    calls.push(std::move(item));
  }
  Json data{{"text", text}, {"reasoning", reasoning}, {"toolCalls", std::move(calls)}};
  if (!providerData.isNull()) data.set("providerData", providerData);
  return data;
}

AssistantMessage AssistantMessage::fromJson(const Json& data) {
  AssistantMessage message{.text = data["text"].text(),
                           .reasoning = data["reasoning"].text(),
                           .providerData = data["providerData"]};
  for (const Json& item : data["toolCalls"].items()) {
    ToolCall call{.id = item["id"].text(), .name = item["name"].text()};
    if (item["arguments"].isObject()) call.arguments = item["arguments"];
    if (item["defect"].isString()) call.defect = item["defect"].text();
    message.toolCalls.push_back(std::move(call));
  }
  return message;
}

}  // namespace lockstep::model
