#include "server/model/errors.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace lockstep::model {

ProviderError ProviderError::from(const Json& body) {
  const Json& outer = body.isArray() ? body.item(0) : body;
  const Json& error = outer["error"].isObject() ? outer["error"] : outer;
  const auto asText = [](const Json& value) {
    return value.isString() || value.isNull() ? value.text() : value.dump();
  };
  std::string message;
  for (const Json* place : {&error["message"], &outer["error"], &outer["detail"], &outer}) {
    if (message.empty()) message = asText(*place);
  }
  // OpenRouter says only "Provider returned error", and puts the reason here.
  if (const Json& raw = error["metadata"]["raw"]; !raw.isNull()) message += ": " + asText(raw);
  return {.message = message, .code = asText(error["code"]), .type = asText(error["type"])};
}

bool ProviderError::isOverflow() const {
  static constexpr std::array<std::string_view, 8> phrases = {
      "prompt is too long",
      "prompt too long",
      "maximum context length",
      "maximum prompt length",
      "exceed context limit",
      "exceeds the context window",
      "exceeds the available context size",
      "exceeds the maximum number of tokens"};
  const std::string lower = asciiLower(message);
  return code == "context_length_exceeded" || type == "exceed_context_size_error" ||
         std::any_of(phrases.begin(), phrases.end(), [&](std::string_view phrase) {
           return lower.find(phrase) != std::string::npos;
         });
}

bool ProviderError::mentionsImages() const {
  return asciiLower(message).find("image") != std::string::npos;
}

bool ProviderError::isOutOfCredit() const {
  return code == "insufficient_quota" || type == "insufficient_quota";
}

bool ProviderError::mayPass() const {
  static constexpr std::array<std::string_view, 8> passing = {
      "overloaded_error", "api_error",           "rate_limit_error",     "timeout_error",
      "server_error",     "rate_limit_exceeded", "server_is_overloaded", "429"};
  const bool serverStatus = code.size() == 3 && code.starts_with('5');
  return serverStatus || std::any_of(passing.begin(), passing.end(), [&](std::string_view name) {
           return code == name || type == name;
         });
}

}  // namespace lockstep::model
