#include "sandbox/network/port_relay.hpp"

#include <sys/socket.h>

#include "base/failure.hpp"

namespace lockstep::sandbox {
namespace {

Task<> relayConnection(SocketSource connecting, uint16_t port, async::Stream& client,
                       std::stop_token stop) {
  async::Stream server = co_await connectTo(connecting, loopbackAddresses(), port, stop);
  co_await bridge(client, server, stop);
}

}  // namespace

Task<std::unique_ptr<PortRelay>> PortRelay::open(SocketSource listening, SocketSource connecting,
                                                 uint16_t port, std::stop_token stop) {
  auto relay = std::make_unique<PortRelay>();
  const Acceptor::Handler handler = [connecting, port](async::Stream& client,
                                                       std::stop_token token) {
    return relayConnection(connecting, port, client, std::move(token));
  };
  for (const IpAddress& address : loopbackAddresses()) {
    try {
      Fd socket = co_await listening(address.isV4() ? AF_INET : AF_INET6, stop);
      relay->acceptors_.emplace_back(std::move(socket), address, port, handler);
    } catch (const Failure&) {
      // Many machines have no IPv6, and `localhost` then leads to the first.
      if (address.isV4()) throw;
    }
  }
  co_return relay;
}

Task<> PortRelay::close() {
  for (Acceptor& acceptor : acceptors_) co_await acceptor.close();
}

}  // namespace lockstep::sandbox
