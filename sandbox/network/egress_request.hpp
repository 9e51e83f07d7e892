#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "sandbox/network/hosts.hpp"

namespace lockstep::sandbox {

/// What a command asks of the proxy: a tunnel, or one plain HTTP request.
struct EgressRequest {
  bool tunnel = false;
  /// Always with a port.
  Endpoint target;
  /// The value of `Proxy-Authorization`.
  std::string authorization;

  std::string method;
  /// The host and port as the `Host` header should have them.
  std::string authority;
  /// The path and query.
  std::string path;
  std::string version;
  /// The header lines that go on to the server.
  std::string headers;
  uint64_t bodyBytes = 0;
  bool chunked = false;

  /// Reads a request up to its blank line. Throws `invalidArguments` for anything that the next hop
  /// might read differently.
  static EgressRequest parse(std::string_view head);

  /// The head to send on, for a connection that ends after this request. `extraHeaders` are whole
  /// lines; another proxy needs the whole URL.
  std::string forwarded(bool toProxy, std::string_view extraHeaders) const;
};

/// The value of an authorization header for "user:password".
std::string basicAuthorization(std::string_view credentials);

}  // namespace lockstep::sandbox
