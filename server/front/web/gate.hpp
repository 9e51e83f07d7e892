#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "server/front/web/message.hpp"

namespace lockstep::web {

inline constexpr std::chrono::seconds bootstrapLifetime{120};

/// Decides who is let in: the bearer token buys a bootstrap, and a bootstrap buys one login.
///
/// Browsers send a cookie to every port of a host, and so to any other local server that the user
/// visits. A login is therefore a cookie and a CSRF token, which only the page's origin can read.
class Gate {
 public:
  using Time = std::chrono::steady_clock::time_point;

  Gate(uint16_t port, std::string bearerToken);

  /// Refuses a request for another host's name, or one made by another origin.
  std::optional<Response> screen(const Request& request) const;

  /// `POST /launch`, from the launcher.
  Response issueBootstrap(const Request& request, Time now);
  /// `POST /login`, from the page.
  Response logIn(const Request& request, Time now);
  bool isLoggedIn(const Request& request) const;

 private:
  struct Bootstrap {
    std::string secret;
    Time expiry;
  };
  struct Login {
    std::string cookie;
    std::string csrfToken;
  };

  bool isFromPage(const Request& request) const;

  std::string host_;
  std::string cookieName_;
  std::string bearerToken_;
  std::deque<Bootstrap> bootstraps_;
  std::deque<Login> logins_;
};

/// A new token that cannot be guessed.
std::string newSecret();

}  // namespace lockstep::web
