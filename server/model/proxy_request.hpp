#pragma once

#include <string>
#include <string_view>

#include "base/http/request.hpp"

namespace lockstep::model {

/// What a server asks of `lockstep proxy`. It names no URL and gives no header to pass on, so a
/// client cannot choose where a key goes.
struct ProxyRequest {
  enum class Kind { providers, list, complete };

  static constexpr size_t maxHeadBytes = size_t{16} << 10;
  static constexpr size_t maxBodyBytes = size_t{256} << 20;

  Kind kind = Kind::providers;
  std::string provider;
  std::string body;

  /// All but the body. Throws `invalidArguments` unless it is `GET /providers`, `GET /provider` or
  /// `POST /provider`, with a length that is within the limit.
  static ProxyRequest from(const HttpHead& head);
};

/// Names the provider in a request for `/provider`.
inline constexpr std::string_view providerHeader = "lockstep-provider";

}  // namespace lockstep::model
