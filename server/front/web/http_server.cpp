#include "server/front/web/http_server.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/socket.h>

#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "base/url.hpp"

namespace lockstep::web {
namespace {

/// How long a client may take over a head, or over each piece of a body or a response.
constexpr std::chrono::seconds idleLimit{20};

constexpr std::pair<const char*, const char*> guardHeaders[] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
     "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
     "require-trusted-types-for 'script'; trusted-types 'none'"},
    {"Cache-Control", "no-store"},
    {"Cross-Origin-Opener-Policy", "same-origin"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Referrer-Policy", "same-origin"},
    {"X-Content-Type-Options", "nosniff"},
    {"X-Frame-Options", "DENY"},
};

Fd openListeningSocket() {
  Fd socket(::socket(AF_INET, SOCK_STREAM, 0));
  if (!socket) throwSystemError("Cannot listen on 127.0.0.1");
  ::fcntl(socket.get(), F_SETFD, FD_CLOEXEC);
  return socket;
}

std::string_view reasonPhrase(Status status) {
  switch (status) {
    case Status::ok: return "OK";
    case Status::badRequest: return "Bad Request";
    case Status::unauthorized: return "Unauthorized";
    case Status::forbidden: return "Forbidden";
    case Status::notFound: return "Not Found";
    case Status::methodNotAllowed: return "Method Not Allowed";
    case Status::tooLarge: return "Content Too Large";
    case Status::unavailable: break;
  }
  return "Service Unavailable";
}

std::string responseHead(const Response& response, bool keepOpen) {
  std::string head = fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\n{}",
                                 static_cast<unsigned>(response.status),
                                 reasonPhrase(response.status), response.contentType,
                                 response.body.size(), keepOpen ? "" : "Connection: close\r\n");
  for (const auto& [name, value] : response.headers) head += fmt::format("{}: {}\r\n", name, value);
  for (const auto& [name, value] : guardHeaders) head += fmt::format("{}: {}\r\n", name, value);
  return head + "\r\n";
}

Task<> refuseAndClose(HttpConnection& client, Status status, std::string message,
                      std::stop_token stop) {
  const Response response = Response::refusal(status, message);
  const async::Deadline idle(stop, idleLimit);
  co_await client.finishWith(responseHead(response, false) + response.body, idle.token());
}

Request requestOf(const HttpHead& head) {
  const std::string_view target = head.target;
  Request request{.method = head.method,
                  .path = percentDecoded(target.substr(0, target.find('?')))};
  for (const HttpHead::Header& header : head.headers) {
    const auto [kept, isNew] = request.headers.try_emplace(header.name, header.value);
    if (!isNew) kept->second.append(", ").append(header.value);
  }
  return request;
}

Task<std::string> receiveBody(HttpConnection& client, const HttpHead& head, size_t limit,
                              std::stop_token stop) {
  async::Deadline idle(stop, idleLimit);
  if (asciiLower(head.header("expect")) == "100-continue") {
    co_await client.stream().writeAll("HTTP/1.1 100 Continue\r\n\r\n", idle.token());
  }
  std::string body;
  for (HttpBodyDecoder decoder(head); !decoder.complete(); idle.restart(idleLimit)) {
    body += co_await client.readBody(decoder, idle.token());
    // The client is still sending and would not read a response, so this hangs up.
    if (body.size() > limit) throw Cancelled();
  }
  co_return body;
}

Task<> sendAll(async::Stream& client, std::string bytes, std::stop_token stop) {
  constexpr size_t pieceBytes = size_t{64} << 10;
  for (size_t at = 0; at < bytes.size(); at += pieceBytes) {
    const async::Deadline idle(stop, idleLimit);
    co_await client.writeAll(std::string_view(bytes).substr(at, pieceBytes), idle.token());
  }
}

Task<Response> respond(const HttpServer::Handler& handler, Request request) {
  try {
    co_return co_await handler(std::move(request));
  } catch (const std::exception& error) {
    co_return Response::refusal(Status::badRequest, error.what());
  }
}

}  // namespace

HttpServer::HttpServer(Handler handler, Trust trust)
    : handler_(std::move(handler)),
      trust_(std::move(trust)),
      acceptor_(openListeningSocket(), sandbox::loopbackAddresses().front(), 0,
                [this](async::Stream& client, std::stop_token stop) {
                  return serve(client, std::move(stop));
                }) {}

Task<> HttpServer::serve(async::Stream& client, std::stop_token stop) {
  if (connections_ >= maxConnections) co_return;
  ++connections_;
  const ScopeExit leave([this] { --connections_; });
  HttpConnection connection(client);
  std::string complaint;
  try {
    for (bool open = true; open && !stop.stop_requested();) {
      open = co_await answerNext(connection, stop);
    }
    co_return;
  } catch (const Failure& failure) {
    if (failure.fault() != Fault::invalidArguments) throw;
    complaint = failure.what();
  }
  co_await refuseAndClose(connection, Status::badRequest, std::move(complaint), stop);
}

Task<bool> HttpServer::answerNext(HttpConnection& client, std::stop_token stop) {
  const async::Deadline idle(stop, idleLimit);
  const std::string text = co_await client.readHead(maxHeadBytes, idle.token());
  const HttpHead head = HttpHead::parse(text);
  Request request = requestOf(head);
  const size_t limit = trust_(request) ? maxTrustedBodyBytes : maxBodyBytes;
  if (head.bodyBytes > limit) {
    std::string complaint = fmt::format("The request is over {} MiB.", limit >> 20);
    co_await refuseAndClose(client, Status::tooLarge, std::move(complaint), stop);
    co_return false;
  }
  request.body = co_await receiveBody(client, head, limit, stop);
  const Response response = co_await respond(handler_, std::move(request));

  const bool keepOpen =
      head.version == "HTTP/1.1" && asciiLower(head.header("connection")) != "close";
  std::string bytes = responseHead(response, keepOpen);
  if (head.method != "HEAD") bytes += response.body;
  co_await sendAll(client.stream(), std::move(bytes), stop);
  co_return keepOpen;
}

}  // namespace lockstep::web
