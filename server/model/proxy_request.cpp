#include "server/model/proxy_request.hpp"

#include <fmt/core.h>

#include "base/failure.hpp"

namespace lockstep::model {
namespace {

ProxyRequest::Kind kindOfRequest(const HttpHead& head) {
  const std::string route = head.method + ' ' + head.target;
  if (route == "GET /providers") return ProxyRequest::Kind::providers;
  if (route == "GET /provider") return ProxyRequest::Kind::list;
  if (route == "POST /provider") return ProxyRequest::Kind::complete;
  throw Failure(Fault::invalidArguments,
                "The key proxy forwards only model requests from a Lockstep of its own version.");
}

}  // namespace

ProxyRequest ProxyRequest::from(const HttpHead& head) {
  ProxyRequest request{kindOfRequest(head), std::string(head.header(providerHeader))};
  if (head.chunked) throw Failure(Fault::invalidArguments, "The key proxy needs a Content-Length.");
  if (head.bodyBytes > maxBodyBytes) {
    throw Failure(Fault::invalidArguments,
                  fmt::format("The key proxy takes a body of at most {} MiB.", maxBodyBytes >> 20));
  }
  return request;
}

}  // namespace lockstep::model
