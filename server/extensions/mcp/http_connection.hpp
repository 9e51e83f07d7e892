#pragma once

#include <chrono>
#include <map>
#include <string>

#include "server/extensions/connection/connection.hpp"
#include "server/extensions/mcp/oauth/bearer.hpp"
#include "server/extensions/mcp/stateless.hpp"
#include "server/extensions/spec.hpp"
#include "server/http/client.hpp"
#include "server/http/sse.hpp"

namespace lockstep::extensions {

/// MCP's streamable HTTP transport: a POST for each message, answered with JSON or with events.
class HttpConnection final : public Connection {
 public:
  HttpConnection(const ProgramSpec& spec, const Services& services, Options options);

  /// Every later request carries it in a header.
  void setProtocolVersion(std::string version) { protocolVersion_ = std::move(version); }
  /// By tool, the arguments that its calls repeat in headers.
  void setMirrored(std::map<std::string, MirroredArguments> mirrored) {
    mirrored_ = std::move(mirrored);
  }
  /// Keeps a stream open for what the server sends between requests, if it offers one.
  void listen() { spawn(serve(peer(), endToken())); }

 private:
  /// Where to resume a stream of events that broke.
  struct Cursor {
    std::string lastEventId;
    std::chrono::milliseconds retry = std::chrono::seconds(1);
  };

  Task<> serve(protocol::Peer& peer, std::stop_token stop) override;
  void post(protocol::Message message) override;
  Task<> send(Json message, std::stop_token stop) override;
  Task<> disconnect() override;
  Task<> finish() override;

  http::Request requestFor(std::string method) const;
  Task<http::Response> sendSignedIn(http::Request request, std::stop_token stop);
  std::string adviceFor(const http::Response& response) const;
  Task<> deliver(const Json& message, std::stop_token stop);
  Task<> requireSuccess(http::Response& response, const Json& id, std::stop_token stop);
  Task<http::Response> reopen(const Cursor& cursor, std::stop_token stop);
  Task<> readEvents(http::Response response, const Json& id, Cursor& cursor, std::stop_token stop);
  Task<> sendInBackground(Json message);
  Task<> receive(std::string text);

  std::string name_;
  std::string url_;
  std::vector<http::Header> headers_;
  std::string sessionId_;
  std::string protocolVersion_;
  std::map<std::string, MirroredArguments> mirrored_;
  size_t backgroundSends_ = 0;
  const secrets::Redactor& redactor_;
  /// Nothing if the settings give an `Authorization` header.
  std::optional<oauth::Bearer> bearer_;
  http::Client client_;
};

}  // namespace lockstep::extensions
