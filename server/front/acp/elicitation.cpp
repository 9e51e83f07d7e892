#include "server/front/acp/elicitation.hpp"

#include "base/text.hpp"

namespace lockstep::acp {

Json elicitationOf(const events::QuestionAsked& asked, const std::string& sessionId) {
  Json fields = Json::object();
  if (!asked.options.empty())
    fields.set("choice", {{"type", "string"}, {"title", "Choose"}, {"enum", asked.options}});
  fields.set("text", {{"type", "string"},
                      {"title", asked.options.empty() ? "Your answer" : "Or write your own"}});
  Json params{{"sessionId", sessionId},
              {"mode", "form"},
              {"message", printable(asked.text())},
              {"requestedSchema", {{"type", "object"}, {"properties", std::move(fields)}}}};
  if (!asked.callId.empty()) params.set("toolCallId", asked.callId);
  return params;
}

std::optional<std::string> answerInElicitation(const Json& result) {
  if (result["action"] != "accept") return std::nullopt;
  const Json& form = result["content"];
  const std::string whole = form["choice"].text() + "\n" + form["text"].text();
  // The form cannot be sent back to be shortened.
  return std::string(utf8Prefix(trim(whole), events::QuestionResolved::longestAnswer));
}

}  // namespace lockstep::acp
