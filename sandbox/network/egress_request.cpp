#include "sandbox/network/egress_request.hpp"

#include <fmt/format.h>

#include "base/base64.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "base/url.hpp"

namespace lockstep::sandbox {
namespace {

constexpr uint16_t httpPort = 80;

[[noreturn]] void refuseHost() {
  throw Failure(Fault::invalidArguments, "The host or port is not valid.");
}

void readTarget(EgressRequest& request, std::string_view authority) {
  if (!request.tunnel) {
    const Url url = Url::parse(authority);
    if (asciiLower(url.scheme.value_or("")) != "http") {
      throw Failure(Fault::invalidArguments, "Give a whole http:// URL, or use CONNECT.");
    }
    if (url.userInfo || url.rest.starts_with('#')) refuseHost();
    request.path = url.rest;
    if (!request.path.starts_with('/')) request.path.insert(0, "/");
    authority = url.hostAndPort;
  }
  const std::optional<Endpoint> target = Endpoint::parse(authority);
  if (!target || (target->port == 0 && request.tunnel)) refuseHost();
  request.authority = target->toString();
  request.target = {target->host, target->port != 0 ? target->port : httpPort};
}

/// `Host` counts, because it is written anew: it must not pick another site at the same address.
bool isForThisHop(std::string_view header) {
  return header.starts_with("proxy-") || header == "connection" || header == "keep-alive" ||
         header == "upgrade" || header == "host";
}

}  // namespace

EgressRequest EgressRequest::parse(std::string_view text) {
  EgressRequest request{.head = HttpHead::parse(text)};
  request.tunnel = request.head.method == "CONNECT";
  request.authorization = request.head.header("proxy-authorization");
  readTarget(request, request.head.target);
  return request;
}

std::string EgressRequest::forwarded(bool toProxy, std::string_view extraHeaders) const {
  if (tunnel)
    return fmt::format("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n{1}\r\n", authority, extraHeaders);
  std::string headers;
  for (const HttpHead::Header& header : head.headers) {
    if (!isForThisHop(header.name)) headers.append(header.line).append("\r\n");
  }
  return fmt::format("{} {}{} {}\r\nHost: {}\r\nConnection: close\r\n{}{}\r\n", head.method,
                     toProxy ? "http://" + authority : "", path, head.version, authority,
                     extraHeaders, headers);
}

std::string basicAuthorization(std::string_view credentials) {
  return "Basic " + toBase64(credentials);
}

}  // namespace lockstep::sandbox
