#pragma once

#include <chrono>
#include <string>

#include "server/extensions/link/link.hpp"
#include "server/extensions/spec.hpp"
#include "server/http/client.hpp"
#include "server/http/sse.hpp"

namespace lockstep::extensions {

/// MCP's streamable HTTP transport: a POST for each message, answered with JSON or with events.
class HttpLink final : public Link {
 public:
  HttpLink(const ProgramSpec& spec, Owner& owner, Manners manners);

  /// Every later request names it.
  void setProtocolVersion(std::string version) { protocolVersion_ = std::move(version); }
  /// Keeps a stream open for what the server sends between requests, if it offers one.
  void listen() { spawn(keepListening()); }

 private:
  /// Where a stream of events had got to.
  struct Cursor {
    std::string lastEventId;
    std::chrono::milliseconds retry = std::chrono::seconds(1);
  };

  Task<> send(const Json& message, std::stop_token stop) override;
  Task<> takeLeave() override;
  Task<> release() override { return client_.close(); }

  http::Request requestFor(std::string method) const;
  Task<> deliver(const Json& message, std::stop_token stop);
  Task<> requireSuccess(http::Response& response, const Json& id, std::stop_token stop);
  Task<http::Response> reopen(const Cursor& cursor, std::stop_token stop);
  Task<> readEvents(http::Response response, const Json& id, Cursor& cursor, std::stop_token stop);
  Task<> keepListening();

  std::string url_;
  std::vector<http::Header> headers_;
  std::string sessionId_;
  std::string protocolVersion_;
  http::Client client_;
};

}  // namespace lockstep::extensions
