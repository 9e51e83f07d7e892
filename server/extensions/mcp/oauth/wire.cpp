#include "server/extensions/mcp/oauth/wire.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/base64.hpp"
#include "base/text.hpp"
#include "base/url.hpp"
#include "server/config/team.hpp"
#include "server/extensions/foreign_text.hpp"
#include "server/secrets/logins.hpp"
#include "server/secrets/redactor.hpp"

namespace lockstep::extensions::oauth {
namespace {

constexpr size_t largestReply = size_t{1} << 20;
constexpr std::chrono::seconds replyTimeout{30};

std::string percentEncoded(std::string_view text) {
  std::string encoded;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (std::isalnum(byte) != 0 ||
        std::string_view("-._~").find(letter) != std::string_view::npos) {
      encoded += letter;
    } else {
      encoded += fmt::format("%{:02X}", byte);
    }
  }
  return encoded;
}

/// Removes a parameter's value, quoted or not, from the start of `text`.
std::string takeParameterValue(std::string_view& text) {
  std::string value;
  if (!text.starts_with('"')) {
    value = text.substr(0, text.find_first_of(", "));
    text.remove_prefix(value.size());
    return value;
  }
  size_t at = 1;
  for (; at < text.size() && text[at] != '"'; ++at) {
    if (text[at] == '\\' && at + 1 < text.size()) ++at;
    value += text[at];
  }
  text.remove_prefix(std::min(at + 1, text.size()));
  return value;
}

}  // namespace

int64_t secondsNow() {
  return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
}

Challenge Challenge::parse(std::string_view header) {
  Challenge challenge;
  for (size_t equals = header.find('='); equals != std::string_view::npos;
       equals = header.find('=')) {
    const std::string_view before = trim(header.substr(0, equals));
    const std::string name = asciiLower(before.substr(before.find_last_of(", ") + 1));
    header = trim(header.substr(equals + 1));
    std::string value = takeParameterValue(header);
    if (name == "resource_metadata") {
      challenge.resourceMetadata = std::move(value);
    } else if (name == "scope") {
      challenge.scope = std::move(value);
    } else if (name == "error") {
      challenge.error = std::move(value);
    }
  }
  return challenge;
}

Challenge Challenge::of(const http::Response& response) {
  std::vector<std::string> values;
  for (const http::Header& header : response.headers()) {
    if (header.name == "www-authenticate") values.push_back(header.value);
  }
  return parse(join(values, ", "));
}

std::string encodeForm(const Form& form) {
  std::vector<std::string> pairs;
  for (const auto& [name, value] : form) {
    if (!value.empty()) pairs.push_back(fmt::format("{}={}", name, percentEncoded(value)));
  }
  return join(pairs, "&");
}

Form decodeForm(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '+', ' ');
  Form form;
  for (const std::string_view pair : split(spaced, '&')) {
    const size_t equals = pair.find('=');
    if (equals == std::string_view::npos) continue;
    form.emplace(percentDecoded(pair.substr(0, equals)), percentDecoded(pair.substr(equals + 1)));
  }
  return form;
}

std::string Endpoints::Reply::complaint() const {
  const std::string reason =
      plainLine(body["error"].text() + " " + body["error_description"].text(), 300);
  return fmt::format("HTTP {}{}{}", status, reason.empty() ? "" : ": ", reason);
}

void Endpoints::requireSafe(const std::string& url) const {
  const Url parsed = Url::parse(url);
  const bool plain =
      std::ranges::all_of(url, [](char byte) { return byte > ' ' && byte <= '~' && byte != '\\'; });
  const bool safe = parsed.isLoopback() ? parsed.isHttp() && Url::parse(serverUrl_).isLoopback()
                                        : parsed.scheme == "https";
  if (!plain || !safe || parsed.userInfo) {
    throw Failure(Fault::denied,
                  fmt::format("Signing in would use \"{}\". Every address must be https, and only "
                              "a server on this machine may name one on this machine.",
                              plainLine(fmt::format("{}://{}", parsed.scheme.value_or(""),
                                                    parsed.hostAndPort),
                                        200)));
  }
  config::requireUrl(team_, url);
}

Task<Endpoints::Reply> Endpoints::send(http::Request request, std::stop_token stop) {
  requireSafe(request.url);
  const std::string host(Url::parse(request.url).hostAndPort);
  const async::Deadline limit(stop, replyTimeout);
  try {
    http::Response response = co_await client_.send(std::move(request), limit.token());
    Reply reply{.status = response.status(), .challenge = Challenge::of(response)};
    if (response.header("content-type").value_or("").starts_with("text/event-stream"))
      co_return reply;
    const std::string body = co_await response.readAll(largestReply, limit.token());
    reply.body = Json::tryParse(body).value_or(Json());
    co_return reply;
  } catch (const Failure& failure) {
    async::throwIfCancelled(stop);
    throw Failure(Fault::ioError,
                  fmt::format("{} gave no usable answer. {}", host,
                              limit.expired() ? "It took too long." : failure.what()));
  }
}

Task<> Endpoints::redeem(Login& login, Form grant, std::stop_token stop) {
  http::Request request{.method = "POST",
                        .url = login.tokenEndpoint,
                        .headers = {{"Content-Type", "application/x-www-form-urlencoded"},
                                    {"Accept", "application/json"}}};
  grant["resource"] = login.resource;
  grant["client_id"] = login.clientId;
  if (login.postsSecret) {
    grant["client_secret"] = login.clientSecret;
  } else if (!login.clientSecret.empty()) {
    const std::string pair =
        percentEncoded(login.clientId) + ":" + percentEncoded(login.clientSecret);
    request.headers.push_back({"Authorization", "Basic " + toBase64(pair)});
  }
  request.body = encodeForm(grant);
  Reply reply = co_await send(std::move(request), std::move(stop));

  const Json& tokens = reply.body;
  if (reply.status != 200 || !secrets::isWellFormedKey(tokens["access_token"].text())) {
    // An error may quote what it was sent.
    secrets::Redactor sent;
    sent.add(login.clientSecret);
    sent.add(login.refreshToken);
    sent.redact(reply.body);
    const std::string message =
        fmt::format("The authorization server gave no token ({}).", reply.complaint());
    if (tokens["error"] == "invalid_grant" || tokens["error"] == "invalid_client")
      throw GrantRefused(message);
    throw Failure(Fault::ioError, message);
  }
  login.accessToken = tokens["access_token"].text();
  if (!tokens["refresh_token"].text().empty()) login.refreshToken = tokens["refresh_token"].text();
  const int64_t lifetime = std::min<int64_t>(tokens["expires_in"].integer(), INT32_MAX);
  login.renewAt = lifetime > 0 ? secondsNow() + (lifetime * 9 / 10) : 0;
}

}  // namespace lockstep::extensions::oauth
