#include "server/model/proxy_request.hpp"

#include <fmt/format.h>

#include "base/failure.hpp"
#include "base/url.hpp"

namespace lockstep::model {
namespace {

std::optional<Route> routeOfRequest(const HttpHead& head) {
  if (head.method == "GET" && head.target == "/providers") return std::nullopt;
  for (size_t index = 0; index < proxyPaths.size(); ++index) {
    const auto route = static_cast<Route>(index);
    if (head.target == proxyPaths.at(index) &&
        head.method == (route == Route::complete ? "POST" : "GET"))
      return route;
  }
  throw Failure(Fault::invalidArguments,
                "The key proxy forwards only model requests from a Lockstep of its own version.");
}

}  // namespace

ProxyRequest ProxyRequest::from(const HttpHead& head) {
  ProxyRequest request{routeOfRequest(head), std::string(head.header(providerHeader)),
                       percentDecoded(head.header(modelHeader))};
  if (head.chunked) throw Failure(Fault::invalidArguments, "The key proxy needs a Content-Length.");
  if (head.bodyBytes > maxBodyBytes) {
    throw Failure(Fault::invalidArguments,
                  fmt::format("The key proxy takes a body of at most {} MiB.", maxBodyBytes >> 20));
  }
  return request;
}

}  // namespace lockstep::model
