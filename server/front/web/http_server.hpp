#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "base/async/task.hpp"
#include "server/front/web/message.hpp"

namespace lockstep::web {

inline constexpr size_t maxBodyBytes = size_t{1} << 20;
inline constexpr unsigned maxConnections = 64;

/// HTTP on a free port of 127.0.0.1, by libmicrohttpd. Each connection has a thread, which hands
/// whole requests to the loop. Every response forbids framing, caching and outside resources.
class HttpServer {
 public:
  /// Runs on the loop.
  using Handler = std::function<Task<Response>(Request)>;

  explicit HttpServer(Handler handler);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  uint16_t port() const;
  /// Waits for the handlers that are running. Await it before destroying this.
  Task<> stop();

 private:
  struct Daemon;
  std::unique_ptr<Daemon> daemon_;
};

}  // namespace lockstep::web
