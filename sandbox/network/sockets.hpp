#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/async/stream.hpp"
#include "base/async/sync.hpp"
#include "sandbox/network/address.hpp"

namespace lockstep::sandbox {

/// Makes a TCP socket of the family, in the host's network or in a box's.
using SocketSource = std::function<Task<Fd>(int family, std::stop_token stop)>;

Task<Fd> openHostSocket(int family, std::stop_token stop);

/// 127.0.0.1, then ::1.
const std::vector<IpAddress>& loopbackAddresses();

/// Throws `notFound`. A stop ends the wait at once, though not the lookup.
Task<std::vector<IpAddress>> resolveHost(std::string host, std::stop_token stop);

/// To the first of the addresses that answers. Throws `ioError` if none does.
Task<async::Stream> connectTo(SocketSource source, std::vector<IpAddress> addresses, uint16_t port,
                              std::stop_token stop);

/// Copies until `from` ends, and then ends `to`'s writing side.
Task<> copyStream(async::Stream& from, async::Stream& to, std::stop_token stop);
/// Copies both ways, until both have ended or one has broken.
Task<> bridge(async::Stream& one, async::Stream& other, std::stop_token stop);

/// Serves each connection to a port. Await `close` before destroying it.
class Acceptor {
 public:
  /// A `Failure` that it throws just ends that connection.
  using Handler = std::function<Task<>(async::Stream& connection, std::stop_token stop)>;

  /// Port 0 is any free one. Throws `exists` if the port is taken.
  Acceptor(Fd socket, const IpAddress& address, uint16_t port, Handler handler);
  Acceptor(const Acceptor&) = delete;
  Acceptor& operator=(const Acceptor&) = delete;
  ~Acceptor() = default;

  uint16_t port() const { return port_; }
  /// Frees the port, and cuts every connection.
  Task<> close();

 private:
  Task<> acceptAll();
  Task<> serve(Fd connection);

  uint16_t port_;
  std::optional<async::Stream> listener_;
  Handler handler_;
  size_t connections_ = 0;
  async::Condition connectionEnded_;
  std::stop_source closing_;
  async::TaskGroup tasks_;
};

}  // namespace lockstep::sandbox
