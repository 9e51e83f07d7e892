#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/http/request.hpp"
#include "server/model/route.hpp"

namespace lockstep::model {

/// What a server asks of `lockstep proxy`. It names no URL and gives no header to pass on, so a
/// client cannot choose where a key goes.
struct ProxyRequest {
  static constexpr size_t maxHeadBytes = size_t{16} << 10;
  static constexpr size_t maxBodyBytes = size_t{256} << 20;

  /// Nothing if it asks which providers there are.
  std::optional<Route> route;
  std::string provider;
  std::string model;
  std::string body;

  /// All but the body. Throws `invalidArguments` unless it is `GET /providers`, `POST /provider` or
  /// a `GET` of one of `proxyPaths`, with a length that is within the limit.
  static ProxyRequest from(const HttpHead& head);
};

/// Names the provider in a request for `/provider`.
inline constexpr std::string_view providerHeader = "lockstep-provider";
/// Names the model, percent-encoded, since some providers have it in their URL.
inline constexpr std::string_view modelHeader = "lockstep-model";

}  // namespace lockstep::model
