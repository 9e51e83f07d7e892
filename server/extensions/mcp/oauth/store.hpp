#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "base/async/task.hpp"
#include "server/config/paths.hpp"
#include "server/events/codec.hpp"
#include "server/secrets/redactor.hpp"

namespace lockstep::extensions::oauth {

/// The tokens for one MCP server, and all that it takes to renew them.
struct Login {
  /// The server, as its tokens name it.
  std::string resource;
  std::string tokenEndpoint;
  std::string clientId;
  std::string clientSecret;
  /// Whether the secret goes in the form, and not in an `Authorization` header.
  bool postsSecret = false;
  std::string accessToken;
  std::string refreshToken;
  /// In seconds since 1970, a little before the access token expires. 0 if that is not known.
  int64_t renewAt = 0;

  void addSecretsTo(secrets::Redactor& redactor) const;

  void fields(auto& f) {
    f("resource", resource);
    f("tokenEndpoint", tokenEndpoint);
    f("clientId", clientId);
    f("clientSecret", clientSecret);
    f("postsSecret", postsSecret);
    f("accessToken", accessToken);
    f("refreshToken", refreshToken);
    f("renewAt", renewAt);
  }
};

/// A login's owner-only file in the state folder. It belongs to a URL and not to a server's name,
/// so no settings file can send its tokens anywhere else.
class LoginFile {
 public:
  LoginFile(const config::Paths& paths, std::string_view url);

  const Path& path() const { return path_; }
  /// Throws if the file is damaged or from a newer version.
  std::optional<Login> read() const;
  void write(const Login& login) const;
  /// Says whether there was one.
  bool remove() const;

  /// Hold it to change the file. A refresh token may work only once, and other Lockstep processes
  /// share it.
  Task<Fd> lock(std::stop_token stop) const;

 private:
  Path path_;
};

/// Passes over a file that cannot be read. Whoever needs that one will be told.
void redactAllLogins(const config::Paths& paths, secrets::Redactor& redactor);

}  // namespace lockstep::extensions::oauth
