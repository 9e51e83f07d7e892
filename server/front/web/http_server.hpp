#pragma once

#include <cstdint>
#include <functional>

#include "base/async/task.hpp"
#include "base/http/connection.hpp"
#include "sandbox/network/sockets.hpp"
#include "server/front/web/message.hpp"

namespace lockstep::web {

inline constexpr size_t maxHeadBytes = size_t{32} << 10;
inline constexpr size_t maxBodyBytes = size_t{1} << 20;
/// Room for the largest image that a prompt may have, in base64.
inline constexpr size_t maxTrustedBodyBytes = size_t{48} << 20;
inline constexpr unsigned maxConnections = 64;

/// HTTP/1 on a free port of 127.0.0.1, served on the event loop. Every response forbids framing,
/// caching and outside resources.
class HttpServer {
 public:
  using Handler = std::function<Task<Response>(Request)>;
  /// Whether a request, whose body has not been read yet, may have a large one.
  using Trust = std::function<bool(const Request&)>;

  HttpServer(Handler handler, Trust trust);

  uint16_t port() const { return acceptor_.port(); }
  /// Waits for the handlers that are running. Await it before destroying this.
  Task<> stop() { return acceptor_.close(); }

 private:
  Task<> serve(async::Stream& client, std::stop_token stop);
  /// False if the connection is not to be used again.
  Task<bool> answerNext(HttpConnection& client, std::stop_token stop);

  Handler handler_;
  Trust trust_;
  unsigned connections_ = 0;
  sandbox::Acceptor acceptor_;
};

}  // namespace lockstep::web
