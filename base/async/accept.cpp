#include "base/async/accept.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <cerrno>

#include "base/async/loop.hpp"

namespace lockstep::async {

Task<Fd> acceptNext(Stream& listener, std::stop_token stop) {
  co_await yield();
  while (true) {
    throwIfCancelled(stop);
    Fd connection(::accept(listener.fd(), nullptr, nullptr));
    if (connection) {
      ::fcntl(connection.get(), F_SETFD, FD_CLOEXEC);
      co_return connection;
    }
    if (errno == EAGAIN) {
      co_await listener.readable(stop);
    } else {
      // Out of descriptors, most likely, until some other connection is done.
      co_await sleep(std::chrono::milliseconds(50), stop);
    }
  }
}

}  // namespace lockstep::async
