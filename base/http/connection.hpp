#pragma once

#include <stop_token>
#include <string>
#include <utility>

#include "base/async/stream.hpp"
#include "base/http/request.hpp"

namespace lockstep {

/// Reads HTTP/1 messages from a stream, and keeps the bytes that arrive ahead of their turn. A read
/// throws `Cancelled` if the peer hangs up, as it does when it is stopped.
class HttpConnection {
 public:
  /// The stream must outlive this.
  explicit HttpConnection(async::Stream& stream) : stream_(stream) {}

  async::Stream& stream() const { return stream_; }

  /// The text before the next blank line. Throws `invalidArguments` if it is over `maxBytes`.
  Task<std::string> readHead(size_t maxBytes, std::stop_token stop);
  /// The next piece of the body, or nothing at its end.
  Task<std::string> readBody(HttpBodyDecoder& body, std::stop_token stop);
  /// Waits for more bytes, and adds them to the unread ones.
  Task<> readMore(std::stop_token stop);
  std::string takeUnread() { return std::exchange(unread_, {}); }

  /// Sends a last response, and waits up to a second for the peer to hang up. Closing with input
  /// unread would reset the connection, and the response could be lost.
  Task<> finishWith(std::string response, std::stop_token stop);

 private:
  async::Stream& stream_;
  std::string unread_;
};

}  // namespace lockstep
