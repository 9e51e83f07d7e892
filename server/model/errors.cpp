#include "server/model/errors.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "base/text.hpp"

namespace lockstep::model {
namespace {

/// A provider may quote the whole request after its reason.
constexpr size_t judgedBytes = 4096;

/// Reads "20ms", "1m2.5s" or "60 seconds" at the start of the text, and a bare number as seconds.
std::optional<std::chrono::milliseconds> leadingDuration(const std::string& text) {
  std::optional<double> seconds;
  const char* next = text.c_str();
  while (*next >= '0' && *next <= '9') {
    char* end = nullptr;
    const double number = std::strtod(next, &end);
    std::string_view rest = end;
    if (rest.starts_with(' ')) rest.remove_prefix(1);
    const std::string_view unit =
        rest.substr(0, rest.find_first_not_of("abcdefghijklmnopqrstuvwxyz"));
    double scale = unit.starts_with('h') ? 3600 : 1;
    if (unit.starts_with('d')) scale = 24 * 3600;
    if (unit.starts_with('m')) scale = unit == "ms" || unit.starts_with("mil") ? 0.001 : 60;
    seconds = seconds.value_or(0) + (number * scale);
    next = rest.substr(unit.size()).begin();
  }
  if (!seconds) return std::nullopt;
  constexpr double aYear = 365.0 * 24 * 60 * 60;
  return std::chrono::milliseconds(std::llround(std::min(*seconds, aYear) * 1000));
}

std::optional<std::chrono::milliseconds> waitInWords(std::string_view message) {
  const std::string lower = asciiLower(message.substr(0, judgedBytes));
  for (const std::string_view lead :
       {"again in ", "again after ", "retry in ", "retry after ", "wait ", "reset after ",
        "reset in ", "resets in ", "available in ", "\"retrydelay\": \"", "\"retrydelay\":\""}) {
    const size_t at = lower.find(lead);
    if (at == std::string::npos) continue;
    if (const auto wait = leadingDuration(lower.substr(at + lead.size()))) return wait;
  }
  return std::nullopt;
}

std::string memberText(const Json& value) {
  return value.isString() || value.isNull() ? value.text() : value.dump();
}

std::optional<std::chrono::milliseconds> waitInMembers(const Json& error) {
  for (const Json& detail : error["details"].items()) {
    if (const auto wait = leadingDuration(detail["retryDelay"].text())) return wait;
  }
  for (const Json* place :
       {&error["retry_after"], &error["retryDelay"], &error["metadata"]["retry_after_seconds"],
        &error["headers"]["retry-after"]}) {
    if (const auto wait = leadingDuration(memberText(*place))) return wait;
  }
  return std::nullopt;
}

}  // namespace

ProviderError ProviderError::from(const Json& body) {
  const Json& outer = body.isArray() ? body.item(0) : body;
  const Json& error = outer["error"].isObject() ? outer["error"] : outer;
  std::string message;
  for (const Json* place : {&error["message"], &outer["error"], &outer["detail"], &outer}) {
    if (message.empty()) message = memberText(*place);
  }
  // OpenRouter says only "Provider returned error", and puts the reason here.
  if (const Json& raw = error["metadata"]["raw"]; !raw.isNull()) message += ": " + memberText(raw);
  std::optional<std::chrono::milliseconds> wait = waitInMembers(error);
  if (!wait) wait = waitInWords(message);
  return {.message = message,
          .code = memberText(error["code"]),
          .type = memberText(error["type"]),
          .param = memberText(error["param"]),
          .wait = wait};
}

ProviderError ProviderError::fromText(const std::string& body) {
  const std::optional<Json> json = Json::tryParse(body);
  return json ? from(*json) : ProviderError{.message = body, .wait = waitInWords(body)};
}

bool ProviderError::mentions(std::initializer_list<std::string_view> phrases) const {
  const std::string lower =
      asciiLower(join(std::array{message.substr(0, judgedBytes), code, type, param}, "\n"));
  return std::ranges::any_of(
      phrases, [&](std::string_view phrase) { return lower.find(phrase) != std::string::npos; });
}

bool ProviderError::isOverflow() const {
  if (isRateLimit() || isOutOfCredit()) return false;
  const bool tooMuch = mentions({"exceed", "too long", "too large", "too big", "too many",
                                 "longer than", "greater than", "overflow", "maximum", "reduce"});
  if (!tooMuch) return false;
  if (mentions({"context length", "context_length", "context window", "context size",
                "context_size", "context limit", "prompt length", "model length", "sequence length",
                "max_model_len"})) {
    return true;
  }
  // These are about the limit on the reply, or about one part of the request.
  if (mentions({"max_tokens", "max_completion_tokens", "max_output_tokens", "output tokens",
                "budget_tokens", "tools", "function", "image", "deadline", "expired", "quota"})) {
    return false;
  }
  return mentions({"token", "prompt", "input", "context", "conversation", "the messages"});
}

bool ProviderError::isRateLimit() const {
  return code == "429" ||
         mentions({"rate limit", "rate_limit", "rate-limit", "per min", "too many requests",
                   "too_many_requests", "throttl", "please wait"});
}

bool ProviderError::isOutOfCredit() const {
  return mentions({"insufficient_quota", "credit balance", "insufficient credit", "more credits",
                   "insufficient balance"});
}

bool ProviderError::isMalformedCall() const {
  return mentions({"tool_use_failed", "output_parse_failed", "malformed_function_call",
                   "error parsing tool call", "failed to parse tool call",
                   "failed to parse input at pos"});
}

bool ProviderError::mayPass() const {
  static constexpr std::array<std::string_view, 6> passing = {
      "overloaded_error",     "api_error",  "timeout_error", "server_error",
      "server_is_overloaded", "no_capacity"};
  const bool serverStatus = code.size() == 3 && code.starts_with('5');
  return !isOutOfCredit() &&
         (serverStatus || wait || isRateLimit() ||
          std::ranges::any_of(passing, [&](auto name) { return code == name || type == name; }));
}

}  // namespace lockstep::model
