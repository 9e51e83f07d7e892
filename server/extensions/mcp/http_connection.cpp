#include "server/extensions/mcp/http_connection.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "base/url.hpp"
#include "server/extensions/foreign_text.hpp"
#include "server/extensions/mcp/oauth/wire.hpp"
#include "server/extensions/program.hpp"

namespace lockstep::extensions {
namespace {

constexpr size_t maxBackgroundSends = 64;
constexpr std::chrono::milliseconds shortestRetry{100};
constexpr std::chrono::milliseconds longestListenPause = std::chrono::minutes(1);

bool hasContentType(const http::Response& response, std::string_view type) {
  return asciiLower(response.header("content-type").value_or("")).starts_with(type);
}

}  // namespace

HttpConnection::HttpConnection(const ProgramSpec& spec, const Services& services, Options options)
    : Connection(std::move(options)),
      name_(plainLine(spec.name, 80)),
      url_(spec.url),
      redactor_(services.redactor) {
  bearer_.emplace(services, spec.url);
  for (const auto& [name, value] : spec.headers) {
    headers_.push_back({name, value});
    if (asciiLower(name) == "authorization") bearer_.reset();
  }
}

Task<> HttpConnection::finish() {
  if (bearer_) co_await bearer_->close();
  co_await client_.close();
}

std::string HttpConnection::adviceFor(const http::Response& response) const {
  const int status = response.status();
  if (status == 404 || status == 405)
    return " `url` must be its streamable HTTP endpoint, which often ends in /mcp. The older "
           "\"sse\" transport is not supported.";
  if (status / 100 == 3) return " Redirects are not followed: put the new address in `url`.";
  if (status != 401 && status != 403) return {};
  if (!bearer_) return " Check the token in `headers`.";
  const oauth::Challenge challenge = oauth::Challenge::of(response);
  if (challenge.error == "insufficient_scope" && !challenge.scope.empty()) {
    return fmt::format(" Add \"{}\" to its `oauth.scopes`, and run `lockstep login mcp:{}` again.",
                       plainLine(challenge.scope, 200), name_);
  }
  return fmt::format("{} Sign in with `lockstep login mcp:{}`, or give it a token in `headers`.",
                     bearer_->diagnostics(), name_);
}

/// A request that was refused as unauthorised has not run, so it is safe to send again.
Task<http::Response> HttpConnection::sendSignedIn(http::Request request, std::stop_token stop) {
  std::string token;
  if (bearer_) token = co_await bearer_->token(stop);
  if (token.empty()) co_return co_await client_.send(std::move(request), stop);
  request.headers.push_back({"Authorization", "Bearer " + token});
  http::Response response = co_await client_.send(request, stop);
  if (response.status() != 401) co_return response;
  const std::string renewed = co_await bearer_->replace(token, stop);
  if (renewed.empty() || renewed == token) co_return response;
  request.headers.back().value = "Bearer " + renewed;
  co_return co_await client_.send(std::move(request), stop);
}

http::Request HttpConnection::requestFor(std::string method) const {
  // Each request has a deadline of its own, and the listening stream may stay silent indefinitely.
  http::Request request{.method = std::move(method),
                        .url = url_,
                        .headers = headers_,
                        .stallTimeout = std::chrono::hours(24)};
  if (!sessionId_.empty()) request.headers.push_back({"Mcp-Session-Id", sessionId_});
  if (!protocolVersion_.empty() && protocolVersion_ != statelessVersion)
    request.headers.push_back({"MCP-Protocol-Version", protocolVersion_});
  return request;
}

void HttpConnection::post(protocol::Message message) {
  // In the stateless revision, closing a request's stream is what cancels it.
  if (ended() || protocolVersion_ == statelessVersion) return;
  Json* value = std::get_if<Json>(&message);
  spawn(sendInBackground(value != nullptr
                             ? std::move(*value)
                             : Json::parse(std::get<protocol::Serialised>(message).text)));
}

Task<> HttpConnection::sendInBackground(Json message) {
  const ScopeExit done([this] { --backgroundSends_; });
  if (++backgroundSends_ > maxBackgroundSends)
    end("sends requests faster than it takes the answers.");
  try {
    if (!ended()) co_await send(std::move(message), endToken());
  } catch (const std::exception&) {
    // The next request will meet the same fault, and has a caller to report it to.
    co_return;
  }
}

Task<> HttpConnection::receive(std::string text) {
  return peer().receive({.body = std::move(text)});
}

Task<> HttpConnection::send(Json message, std::stop_token stop) {
  try {
    co_await deliver(message, std::move(stop));
  } catch (const http::TransportFailure& failure) {
    throw Failure(Fault::ioError, fmt::format("cannot be reached at {}. {}",
                                              Url::parse(url_).hostAndPort, failure.what()));
  } catch (const Failure& failure) {
    if (failure.fault() != Fault::tooLarge) throw;
    throw Failure(Fault::tooLarge, fmt::format("sent too large a message. {}", failure.what()));
  }
}

Task<> HttpConnection::deliver(const Json& message, std::stop_token stop) {
  http::Request request = requestFor("POST");
  request.headers.push_back({"Content-Type", "application/json"});
  request.headers.push_back({"Accept", "application/json, text/event-stream"});
  if (isStateless(message)) {
    const MirroredArguments none;
    const auto tool = mirrored_.find(message["params"]["name"].text());
    const bool mirrors = tool != mirrored_.end() && message["method"] == "tools/call";
    addStatelessHeaders(request.headers, message, mirrors ? tool->second : none);
  }
  request.body = message.dump();
  const Json id = message.contains("method") ? message["id"] : Json();
  http::Response response = co_await sendSignedIn(std::move(request), stop);
  co_await requireSuccess(response, id, stop);
  if (message["method"] == "initialize")
    sessionId_ = response.header("mcp-session-id").value_or("");
  if (!peer().awaits(id)) {
    client_.release(std::move(response));
    co_return;
  }

  if (hasContentType(response, "text/event-stream")) {
    Cursor cursor;
    co_await readEvents(std::move(response), id, cursor, stop);
    while (peer().awaits(id) && !cursor.lastEventId.empty() && !isStateless(message)) {
      co_await async::sleep(cursor.retry, stop);
      http::Response resumed = co_await reopen(cursor, stop);
      // Not `ConnectionExpired`, which would have the request run a second time.
      if (resumed.status() != 200) break;
      co_await readEvents(std::move(resumed), id, cursor, stop);
    }
  } else {
    std::string body = co_await response.readAll(maxMessageBytes, stop);
    co_await receive(std::move(body));
  }
  if (peer().awaits(id))
    throw Failure(Fault::ioError, "ended its response without an answer." + diagnostics());
}

/// Throws for an error status, unless the body answers the request.
Task<> HttpConnection::requireSuccess(http::Response& response, const Json& id,
                                      std::stop_token stop) {
  const int status = response.status();
  if (status / 100 == 2) co_return;
  if (status == 404 && !sessionId_.empty()) throw ConnectionExpired();
  const std::string body = co_await response.readAll(maxMessageBytes, stop);
  const Json reply = Json::tryParse(body).value_or(Json());
  const bool answers = !id.isNull() && reply["id"] == id && reply.contains("error");
  // The stateless revision gives some errors a status as well.
  const bool refused = protocolVersion_ == statelessVersion && (status == 400 || status == 404);
  if (answers && (status >= 500 || refused)) {
    co_await receive(body);
    co_return;
  }
  const std::string& said = reply.isObject() ? reply["error"]["message"].text() : body;
  throw Failure(Fault::ioError,
                fmt::format("answered HTTP {}{}{}.{}", status, said.empty() ? "" : ": ",
                            plainLine(redactor_.redacted(said), 300), adviceFor(response)));
}

Task<http::Response> HttpConnection::reopen(const Cursor& cursor, std::stop_token stop) {
  http::Request request = requestFor("GET");
  request.headers.push_back({"Accept", "text/event-stream"});
  if (!cursor.lastEventId.empty()) request.headers.push_back({"Last-Event-ID", cursor.lastEventId});
  return sendSignedIn(std::move(request), std::move(stop));
}

/// Reads until the stream ends or breaks, or until the request of that id, if any, is answered.
Task<> HttpConnection::readEvents(http::Response response, const Json& id, Cursor& cursor,
                                  std::stop_token stop) {
  http::SseParser parser;
  std::vector<std::string> messages;
  const http::SseParser::Handler collect = [&](const http::SseEvent& event) {
    const bool isMessage = event.type.empty() || event.type == "message";
    if (isMessage && !event.data.empty()) messages.emplace_back(event.data);
  };
  for (bool more = true; more && (id.isNull() || peer().awaits(id));) {
    std::string bytes;
    try {
      bytes = co_await response.read(stop);
    } catch (const http::TransportFailure&) {
      co_return;
    }
    countTraffic(0, bytes.size());
    more = !bytes.empty();
    if (more) {
      parser.feed(bytes, collect);
    } else {
      parser.finish(collect);
    }
    if (!parser.lastEventId().empty()) cursor.lastEventId = parser.lastEventId();
    cursor.retry = std::max(parser.retry().value_or(cursor.retry), shortestRetry);
    for (std::string& message : messages) co_await receive(std::move(message));
    messages.clear();
  }
  client_.release(std::move(response));
}

Task<> HttpConnection::serve(protocol::Peer& /*peer*/, std::stop_token stop) {
  const Json noRequest;
  Cursor cursor;
  std::chrono::milliseconds pause = shortestRetry;
  try {
    while (true) {
      try {
        http::Response response = co_await reopen(cursor, stop);
        if (response.status() != 200 || !hasContentType(response, "text/event-stream")) co_return;
        pause = shortestRetry;
        co_await readEvents(std::move(response), noRequest, cursor, stop);
      } catch (const http::TransportFailure&) {
        pause = std::min(pause * 4, longestListenPause);
      }
      co_await async::sleep(std::max(pause, cursor.retry), stop);
    }
  } catch (const Failure&) {
    // The connection has ended, or the stream is beyond use. Requests do not depend on it.
    co_return;
  }
}

Task<> HttpConnection::disconnect() {
  if (sessionId_.empty()) co_return;
  const async::Deadline limit(endToken(), std::chrono::seconds(2));
  try {
    http::Request request = requestFor("DELETE");
    const http::Response response = co_await sendSignedIn(std::move(request), limit.token());
  } catch (const Failure&) {
    // The server will expire the session by itself.
    co_return;
  }
}

}  // namespace lockstep::extensions
