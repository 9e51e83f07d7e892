#pragma once

#include <map>
#include <string>

#include "protocol/json.hpp"
#include "server/config/settings.hpp"
#include "server/extensions/mcp/oauth/store.hpp"
#include "server/http/client.hpp"

/// OAuth 2.1 as MCP uses it: the formats, and the requests to an authorization server.
namespace lockstep::extensions::oauth {

/// What a server says in `WWW-Authenticate` when it refuses a request.
struct Challenge {
  std::string resourceMetadata;
  std::string scope;
  std::string error;

  static Challenge parse(std::string_view header);
  static Challenge of(const http::Response& response);
};

using Form = std::map<std::string, std::string>;

/// As `application/x-www-form-urlencoded`. Empty values are left out.
std::string encodeForm(const Form& form);
Form decodeForm(std::string_view text);

/// The authorization server will never accept this code or refresh token.
class GrantRefused : public Failure {
 public:
  explicit GrantRefused(const std::string& message) : Failure(Fault::denied, message) {}
};

/// Makes the requests that signing in to one MCP server takes. Their URLs come from that server,
/// so each is checked first. Await `close` before destroying it.
class Endpoints {
 public:
  struct Reply {
    int status = 0;
    /// Null unless it is JSON.
    Json body;
    Challenge challenge;

    /// For a message: the status, and the server's own reason.
    std::string complaint() const;
  };

  Endpoints(const config::TeamPolicy& team, std::string serverUrl)
      : team_(team), serverUrl_(std::move(serverUrl)) {}

  /// Throws unless the URL is https and the team policy allows it. Only a server on this machine
  /// may name a URL on this machine, and that one may be http.
  void requireSafe(const std::string& url) const;
  Task<Reply> send(http::Request request, std::stop_token stop);
  /// Redeems a code or a refresh token, and puts the new tokens in `login`.
  Task<> redeem(Login& login, Form grant, std::stop_token stop);

  Task<> close() { return client_.close(); }

 private:
  const config::TeamPolicy& team_;
  std::string serverUrl_;
  http::Client client_;
};

int64_t secondsNow();

}  // namespace lockstep::extensions::oauth
