#include "server/front/web/gate.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/digest.hpp"

namespace lockstep::web {
namespace {

constexpr size_t secretsKept = 32;

/// Comparing digests keeps the time that it takes from telling how much of a guess was right.
bool isSameSecret(std::string_view given, std::string_view secret) {
  return digestOf(given) == digestOf(secret);
}

template <typename T>
const T& keepRecent(std::deque<T>& recent, T item) {
  if (recent.size() == secretsKept) recent.pop_front();
  return recent.emplace_back(std::move(item));
}

}  // namespace

std::string newSecret() {
  constexpr size_t secretBytes = 32;
  return randomHex(secretBytes);
}

Gate::Gate(uint16_t port, std::string bearerToken)
    : host_(fmt::format("127.0.0.1:{}", port)),
      cookieName_(fmt::format("lockstep-{}", port)),
      bearerToken_(std::move(bearerToken)) {}

bool Gate::isFromPage(const Request& request) const {
  return request.header("origin") == "http://" + host_;
}

std::optional<Response> Gate::screen(const Request& request) const {
  if (request.header("host") != host_) {
    return Response::refusal(Status::forbidden,
                             fmt::format("This server answers only as {}.", host_));
  }
  if (request.headers.contains("origin") && !isFromPage(request)) {
    return Response::refusal(Status::forbidden, "Requests from other origins are refused.");
  }
  return std::nullopt;
}

Response Gate::issueBootstrap(const Request& request, Time now) {
  if (!isSameSecret(request.header("authorization"), "Bearer " + bearerToken_)) {
    return Response::refusal(Status::unauthorized, "This needs the connection file's token.");
  }
  const Bootstrap& issued = keepRecent(bootstraps_, {newSecret(), now + bootstrapLifetime});
  return Response::json({{"bootstrap", issued.secret}});
}

Response Gate::logIn(const Request& request, Time now) {
  const Json body = Json::tryParse(request.body).value_or(Json());
  const auto redeem = [&](const Bootstrap& bootstrap) {
    return now < bootstrap.expiry && isSameSecret(body["bootstrap"].text(), bootstrap.secret);
  };
  if (!isFromPage(request) || std::erase_if(bootstraps_, redeem) == 0) {
    return Response::refusal(Status::unauthorized,
                             "This link has been used already, or has expired.");
  }
  const Login& login = keepRecent(logins_, {newSecret(), newSecret()});
  Response response = Response::json({{"csrfToken", login.csrfToken}});
  response.headers.emplace_back(
      "Set-Cookie",
      fmt::format("{}={}; Path=/api; HttpOnly; SameSite=Strict", cookieName_, login.cookie));
  return response;
}

bool Gate::isLoggedIn(const Request& request) const {
  const auto isKnown = [&](std::string_view given, std::string Login::* secret) {
    return std::ranges::any_of(
        logins_, [&](const Login& login) { return isSameSecret(given, login.*secret); });
  };
  // They need not be of one login: a browser's tabs share both, and a new login replaces the two
  // at different moments.
  return isFromPage(request) && isKnown(request.cookie(cookieName_), &Login::cookie) &&
         isKnown(request.header("x-lockstep-csrf"), &Login::csrfToken);
}

}  // namespace lockstep::web
