#include "server/model/proxy_request.hpp"

#include <fmt/core.h>

#include <charconv>
#include <vector>

#include "base/failure.hpp"
#include "base/text.hpp"

namespace lockstep::model {
namespace {

ProxyRequest::Kind kindOfRequest(std::string_view line) {
  if (line == "GET /providers HTTP/1.1") return ProxyRequest::Kind::providers;
  if (line == "GET /provider HTTP/1.1") return ProxyRequest::Kind::list;
  if (line == "POST /provider HTTP/1.1") return ProxyRequest::Kind::complete;
  throw Failure(Fault::invalidArguments,
                "The key proxy forwards only model requests from a Lockstep of its own version.");
}

size_t bodyLength(std::string_view text) {
  size_t length = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), length);
  if (error != std::errc() || end != text.data() + text.size() ||
      length > ProxyRequest::maxBodyBytes) {
    throw Failure(Fault::invalidArguments,
                  fmt::format("The key proxy takes a body of at most {} MiB.",
                              ProxyRequest::maxBodyBytes >> 20));
  }
  return length;
}

}  // namespace

ProxyRequest ProxyRequest::parse(std::string_view head) {
  const std::vector<std::string_view> lines = split(head, '\n');
  ProxyRequest request{.kind = kindOfRequest(trim(lines.front()))};
  for (const std::string_view line : lines) {
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos) continue;
    const std::string name = asciiLower(line.substr(0, colon));
    const std::string_view value = trim(line.substr(colon + 1));
    if (name == providerHeader) request.provider = value;
    if (name == "content-length") request.bodyBytes = bodyLength(value);
    if (name == "transfer-encoding") {
      throw Failure(Fault::invalidArguments, "The key proxy needs a Content-Length.");
    }
  }
  return request;
}

}  // namespace lockstep::model
