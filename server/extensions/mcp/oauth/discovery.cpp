#include "server/extensions/mcp/oauth/discovery.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "base/url.hpp"
#include "server/extensions/foreign_text.hpp"

namespace lockstep::extensions::oauth {
namespace {

/// A URL without its query and its last slash, split where a well-known name goes.
struct Location {
  std::string origin;
  std::string path;

  static Location of(std::string_view text) {
    const Url url = Url::parse(text);
    std::string_view path = url.rest.substr(0, url.rest.find_first_of("?#"));
    if (path.ends_with('/')) path.remove_suffix(1);
    return {asciiLower(fmt::format("{}://{}", url.scheme.value_or(""), url.hostAndPort)),
            std::string(path)};
  }

  std::string wellKnown(std::string_view name) const {
    return fmt::format("{}/.well-known/{}{}", origin, name, path);
  }
  bool contains(const Location& other) const {
    return origin == other.origin && (other.path + "/").starts_with(path + "/");
  }
  bool operator==(const Location& other) const = default;
};

/// The first document that has the member. Null if none has.
Task<Json> fetchFirst(Endpoints& endpoints, std::vector<std::string> urls, std::string member,
                      std::stop_token stop) {
  urls.erase(std::unique(urls.begin(), urls.end()), urls.end());
  for (const std::string& url : urls) {
    const http::Request request{.url = url, .headers = {{"Accept", "application/json"}}};
    const Endpoints::Reply reply = co_await endpoints.send(request, stop);
    if (reply.status == 200 && reply.body.contains(member)) co_return reply.body;
  }
  co_return Json();
}

Task<Challenge> provokeChallenge(Endpoints& endpoints, const ProgramSpec& spec,
                                 std::stop_token stop) {
  http::Request request{.method = "POST",
                        .url = spec.url,
                        .headers = {{"Content-Type", "application/json"},
                                    {"Accept", "application/json, text/event-stream"}},
                        .body = R"({"jsonrpc":"2.0","id":1,"method":"ping"})"};
  for (const auto& [name, value] : spec.headers) request.headers.push_back({name, value});
  const Endpoints::Reply reply = co_await endpoints.send(std::move(request), std::move(stop));
  co_return reply.challenge;
}

Task<Json> fetchIssuerMetadata(Endpoints& endpoints, std::string issuer, std::stop_token stop) {
  const Location place = Location::of(issuer);
  const std::vector<std::string> urls = {
      place.wellKnown("oauth-authorization-server"), place.wellKnown("openid-configuration"),
      fmt::format("{}{}/.well-known/openid-configuration", place.origin, place.path)};
  Json metadata = co_await fetchFirst(endpoints, urls, "token_endpoint", std::move(stop));
  if (metadata.isNull()) {
    throw Failure(Fault::unsupported,
                  fmt::format("{} offers no OAuth sign-in. If the server needs a token, give it "
                              "one in `headers`.",
                              plainLine(issuer, 200)));
  }
  if (Location::of(metadata["issuer"].text()) != place) {
    throw Failure(Fault::denied,
                  fmt::format("The authorization server {} claims to be \"{}\", so it is not used.",
                              plainLine(issuer, 200), plainLine(metadata["issuer"].text(), 200)));
  }
  co_return metadata;
}

}  // namespace

bool Authority::supports(std::string_view list, std::string_view value) const {
  const Json::Array& values = metadata[list].items();
  return std::ranges::find(values, Json(value)) != values.end();
}

Task<Authority> discoverAuthority(Endpoints& endpoints, const ProgramSpec& spec,
                                  std::stop_token stop) {
  constexpr std::string_view documentName = "oauth-protected-resource";
  const Challenge challenge = co_await provokeChallenge(endpoints, spec, stop);
  const Location server = Location::of(spec.url);
  const Location top{server.origin};
  std::vector<std::string> urls = {server.wellKnown(documentName), top.wellKnown(documentName)};
  if (!challenge.resourceMetadata.empty()) urls = {challenge.resourceMetadata};
  const Json described = co_await fetchFirst(endpoints, urls, "authorization_servers", stop);

  Authority authority{.resource = server.origin + server.path};
  if (described.contains("resource")) authority.resource = described["resource"].text();
  // Otherwise one server could have the user sign in for another, and be sent that token.
  if (!Location::of(authority.resource).contains(server)) {
    throw Failure(Fault::denied,
                  fmt::format("The server asks for a token for \"{}\", which is not its own `url`.",
                              plainLine(authority.resource, 200)));
  }
  if (challenge.scope.empty()) {
    for (const Json& scope : described["scopes_supported"].items())
      authority.scopes.push_back(scope.text());
  } else {
    authority.scopes.push_back(challenge.scope);
  }

  // In revision 2025-03-26, a server is its own authorization server.
  const Json& named = described["authorization_servers"].item(0);
  const std::string issuer = named.isString() ? named.text() : server.origin;
  authority.metadata = co_await fetchIssuerMetadata(endpoints, issuer, stop);
  if (!authority.supports("code_challenge_methods_supported", "S256")) {
    throw Failure(Fault::unsupported,
                  fmt::format("The authorization server {} does not offer PKCE with S256, without "
                              "which signing in is not safe. Give the server a token in `headers`.",
                              plainLine(issuer, 200)));
  }
  endpoints.requireSafe(authority.metadata["authorization_endpoint"].text());
  endpoints.requireSafe(authority.metadata["token_endpoint"].text());
  co_return authority;
}

}  // namespace lockstep::extensions::oauth
