#include "base/http/connection.hpp"

#include <fmt/format.h>
#include <sys/socket.h>

#include <algorithm>
#include <vector>

#include "base/async/sync.hpp"
#include "base/failure.hpp"

namespace lockstep {

Task<std::string> HttpConnection::readHead(size_t maxBytes, std::stop_token stop) {
  constexpr std::string_view blankLine = "\r\n\r\n";
  size_t end = unread_.find(blankLine);
  while (end == std::string::npos && unread_.size() <= maxBytes) {
    const size_t searched = unread_.size() - std::min(unread_.size(), blankLine.size());
    co_await readMore(stop);
    end = unread_.find(blankLine, searched);
  }
  if (end > maxBytes) {
    throw Failure(Fault::invalidArguments,
                  fmt::format("The headers are over {} KiB.", maxBytes >> 10));
  }
  std::string head = unread_.substr(0, end);
  unread_.erase(0, end + blankLine.size());
  co_return head;
}

Task<std::string> HttpConnection::readBody(HttpBodyDecoder& body, std::stop_token stop) {
  while (true) {
    std::string piece = body.take(unread_);
    if (!piece.empty() || body.complete()) co_return piece;
    co_await readMore(stop);
  }
}

Task<> HttpConnection::readMore(std::stop_token stop) {
  std::vector<char> buffer(size_t{32} << 10);
  const size_t count = co_await stream_.readSome(buffer, std::move(stop));
  if (count == 0) throw Cancelled();
  unread_.append(buffer.data(), count);
}

Task<> HttpConnection::finishWith(std::string response, std::stop_token stop) {
  co_await stream_.writeAll(response, stop);
  ::shutdown(stream_.fd(), SHUT_WR);
  const async::Deadline lingering(stop, std::chrono::seconds(1));
  try {
    while (true) {
      unread_.clear();
      co_await readMore(lingering.token());
    }
  } catch (const Cancelled&) {
    co_return;
  }
}

}  // namespace lockstep
