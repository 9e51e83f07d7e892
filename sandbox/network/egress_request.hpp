#pragma once

#include <string>
#include <string_view>

#include "base/http/request.hpp"
#include "sandbox/network/hosts.hpp"

namespace lockstep::sandbox {

/// What a command asks of the proxy: a tunnel, or one plain HTTP request.
struct EgressRequest {
  HttpHead head;
  bool tunnel = false;
  /// Always with a port.
  Endpoint target;
  /// The value of `Proxy-Authorization`.
  std::string authorization;
  /// The host and port as the `Host` header should have them.
  std::string authority;
  /// The path and query.
  std::string path;

  /// Reads a request up to its blank line. Throws `invalidArguments` for anything that the next hop
  /// might read differently.
  static EgressRequest parse(std::string_view text);

  /// The head to send on, for a connection that ends after this request. `extraHeaders` are whole
  /// lines; another proxy needs the whole URL.
  std::string forwarded(bool toProxy, std::string_view extraHeaders) const;
};

/// The value of an authorization header for "user:password".
std::string basicAuthorization(std::string_view credentials);

}  // namespace lockstep::sandbox
