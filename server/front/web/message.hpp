#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "protocol/json.hpp"

namespace lockstep::web {

enum class Status : unsigned {
  ok = 200,
  badRequest = 400,
  unauthorized = 401,
  forbidden = 403,
  notFound = 404,
  methodNotAllowed = 405,
  tooLarge = 413,
  unavailable = 503,
};

struct Request {
  std::string method;
  std::string path;
  /// By name in lower case. The values of a repeated header are joined, and so match nothing.
  std::map<std::string, std::string, std::less<>> headers;
  std::string body;

  /// Empty if it is missing.
  std::string_view header(std::string_view lowerCaseName) const;
  std::string_view cookie(std::string_view name) const;
};

struct Response {
  Status status = Status::ok;
  std::string contentType;
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers;

  static Response json(const Json& value, Status status = Status::ok);
  /// `{"error": {"message": ...}}`.
  static Response refusal(Status status, std::string_view message);
  static Response shuttingDown() { return refusal(Status::unavailable, "The server has stopped."); }
};

}  // namespace lockstep::web
