#include "server/front/web/message.hpp"

#include "base/text.hpp"

namespace lockstep::web {

std::string_view Request::header(std::string_view lowerCaseName) const {
  const auto found = headers.find(lowerCaseName);
  return found != headers.end() ? std::string_view(found->second) : std::string_view();
}

std::string_view Request::cookie(std::string_view name) const {
  const std::string prefix = std::string(name) + '=';
  for (const std::string_view pair : split(header("cookie"), ';')) {
    if (trim(pair).starts_with(prefix)) return trim(pair).substr(prefix.size());
  }
  return {};
}

Response Response::json(const Json& value, Status status) {
  return {.status = status, .contentType = "application/json", .body = value.dump()};
}

Response Response::refusal(Status status, std::string_view message) {
  return json({{"error", {{"message", message}}}}, status);
}

}  // namespace lockstep::web
