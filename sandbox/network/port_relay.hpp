#pragma once

#include <list>
#include <memory>

#include "sandbox/network/sockets.hpp"

namespace lockstep::sandbox {

/// Carries connections to a port of one network's loopback on to the same port of another's. Await
/// `close` before destroying it.
class PortRelay {
 public:
  /// Throws `exists` if the port is taken where it listens.
  static Task<std::unique_ptr<PortRelay>> open(SocketSource listening, SocketSource connecting,
                                               uint16_t port, std::stop_token stop);

  Task<> close();

 private:
  std::list<Acceptor> acceptors_;
};

}  // namespace lockstep::sandbox
