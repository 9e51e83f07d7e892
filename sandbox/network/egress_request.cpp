#include "sandbox/network/egress_request.hpp"

#include <fmt/core.h>
#include <openssl/evp.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "base/url.hpp"

namespace lockstep::sandbox {
namespace {

constexpr uint16_t httpPort = 80;

void requireOfRequest(bool satisfied, const char* complaint) {
  if (!satisfied) throw Failure(Fault::invalidArguments, complaint);
}

bool isToken(std::string_view text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view("!#$%&'*+-.^_`|~").find(letter) != std::string_view::npos;
  });
}

void readRequestLine(EgressRequest& request, std::string_view line) {
  const std::vector<std::string_view> words = split(line, ' ');
  requireOfRequest(words.size() == 3 && isToken(words[0]) &&
                       line.find('\t') == std::string_view::npos &&
                       (words[2] == "HTTP/1.1" || words[2] == "HTTP/1.0"),
                   "This is an HTTP/1 proxy, and that is not an HTTP/1 request.");
  request.method = words[0];
  request.version = words[2];
  request.tunnel = request.method == "CONNECT";
  std::string_view authority = words[1];
  if (!request.tunnel) {
    const Url url = Url::parse(authority);
    requireOfRequest(asciiLower(url.scheme.value_or("")) == "http",
                     "Give a whole http:// URL, or use CONNECT.");
    requireOfRequest(!url.userInfo && !url.rest.starts_with('#'), "The host or port is not valid.");
    request.path = url.rest;
    if (!request.path.starts_with('/')) request.path.insert(0, "/");
    authority = url.hostAndPort;
  }
  const std::optional<Endpoint> target = Endpoint::parse(authority);
  requireOfRequest(target && (target->port != 0 || !request.tunnel),
                   "The host or port is not valid.");
  request.authority = target->toString();
  request.target = {target->host, target->port != 0 ? target->port : httpPort};
}

}  // namespace

EgressRequest EgressRequest::parse(std::string_view head) {
  EgressRequest request;
  bool framed = false;
  for (std::string_view line : split(head, '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    const auto isControl = [](unsigned char byte) {
      return (byte < ' ' && byte != '\t') || byte == 0x7F;
    };
    requireOfRequest(std::none_of(line.begin(), line.end(), isControl),
                     "A line has a control character.");
    if (request.method.empty()) {
      readRequestLine(request, line);
      continue;
    }
    const size_t colon = line.find(':');
    requireOfRequest(colon != std::string_view::npos && isToken(line.substr(0, colon)),
                     "A header is not valid.");
    const std::string name = asciiLower(line.substr(0, colon));
    const std::string_view value = trim(line.substr(colon + 1));
    if (name == "content-length" || name == "transfer-encoding") {
      requireOfRequest(!std::exchange(framed, true), "The body's length is given twice.");
      request.chunked = name == "transfer-encoding";
      const char* end = value.data() + value.size();
      const auto [stop, error] = std::from_chars(value.data(), end, request.bodyBytes);
      requireOfRequest(
          request.chunked ? asciiLower(value) == "chunked" : error == std::errc() && stop == end,
          "The body's length is not valid.");
    }
    if (name == "proxy-authorization") request.authorization = value;
    // `Host` is written anew, so that it cannot pick another site at the same address.
    const bool forThisHop = name.starts_with("proxy-") || name == "connection" ||
                            name == "keep-alive" || name == "upgrade" || name == "host";
    if (!forThisHop) request.headers += fmt::format("{}\r\n", line);
  }
  return request;
}

std::string EgressRequest::forwarded(bool toProxy, std::string_view extraHeaders) const {
  if (tunnel)
    return fmt::format("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n{1}\r\n", authority, extraHeaders);
  return fmt::format("{} {}{} {}\r\nHost: {}\r\nConnection: close\r\n{}{}\r\n", method,
                     toProxy ? "http://" + authority : "", path, version, authority, extraHeaders,
                     headers);
}

std::string basicAuthorization(std::string_view credentials) {
  std::string encoded(4 * (credentials.size() / 3 + 1) + 1, '\0');
  const int size = EVP_EncodeBlock(reinterpret_cast<unsigned char*>(encoded.data()),
                                   reinterpret_cast<const unsigned char*>(credentials.data()),
                                   static_cast<int>(credentials.size()));
  encoded.resize(static_cast<size_t>(size));
  return "Basic " + encoded;
}

}  // namespace lockstep::sandbox
