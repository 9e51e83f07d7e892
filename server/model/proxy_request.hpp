#pragma once

#include <string>
#include <string_view>

namespace lockstep::model {

/// What a server asks of `lockstep proxy`. It names no URL and gives no header to pass on, so a
/// client cannot choose where a key goes.
struct ProxyRequest {
  enum class Kind { providers, list, complete };

  static constexpr size_t maxHeadBytes = size_t{16} << 10;
  static constexpr size_t maxBodyBytes = size_t{256} << 20;

  Kind kind = Kind::providers;
  std::string provider;
  size_t bodyBytes = 0;

  /// Reads an HTTP request up to its blank line. Throws `invalidArguments` for all but
  /// `GET /providers`, `GET /provider` and `POST /provider`.
  static ProxyRequest parse(std::string_view head);
};

/// Names the provider in a request for `/provider`.
inline constexpr std::string_view providerHeader = "lockstep-provider";

}  // namespace lockstep::model
