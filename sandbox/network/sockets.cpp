#include "sandbox/network/sockets.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>
#include <system_error>
#include <thread>

#include "base/failure.hpp"
#include "base/scope_exit.hpp"

namespace lockstep::sandbox {
namespace {

// Each takes two descriptors, and a process often has only 1,024.
constexpr size_t mostConnections = 256;
constexpr std::chrono::seconds connectPatience{10};

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = sizeof(storage);

  SocketAddress(const IpAddress& address, uint16_t port) {
    if (address.isV4()) {
      auto* v4 = reinterpret_cast<sockaddr_in*>(&storage);
      v4->sin_family = AF_INET;
      v4->sin_port = htons(port);
      std::memcpy(&v4->sin_addr, &address.bytes[address.bytes.size() - 4], 4);
      size = sizeof(*v4);
    } else {
      auto* v6 = reinterpret_cast<sockaddr_in6*>(&storage);
      v6->sin6_family = AF_INET6;
      v6->sin6_port = htons(port);
      std::memcpy(&v6->sin6_addr, address.bytes.data(), address.bytes.size());
      size = sizeof(*v6);
    }
  }

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  /// It is at the same place in both families.
  uint16_t port() const { return ntohs(reinterpret_cast<const sockaddr_in*>(&storage)->sin_port); }
};

void switchOn(int socket, int level, int option) {
  const int on = 1;
  ::setsockopt(socket, level, option, &on, sizeof(on));
}

/// Writes each address's 16 bytes, and closes the pipe.
void lookUp(const std::string& host, Fd answer) {
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (::getaddrinfo(host.c_str(), nullptr, &wanted, &found) != 0) return;
  const ScopeExit release([&] { ::freeaddrinfo(found); });
  for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
    IpAddress address;
    if (one->ai_family == AF_INET) {
      address = IpAddress::fromV4(&reinterpret_cast<sockaddr_in*>(one->ai_addr)->sin_addr);
    } else {
      std::memcpy(address.bytes.data(), &reinterpret_cast<sockaddr_in6*>(one->ai_addr)->sin6_addr,
                  address.bytes.size());
    }
    if (::write(answer.get(), address.bytes.data(), address.bytes.size()) < 0) return;
  }
}

Task<async::Stream> connectOnce(Fd socket, SocketAddress address, std::stop_token stop) {
  async::Stream stream(std::move(socket));
  switchOn(stream.fd(), IPPROTO_TCP, TCP_NODELAY);
  if (::connect(stream.fd(), address.get(), address.size) != 0 && errno != EINPROGRESS) {
    throwSystemError("Cannot connect");
  }
  pollfd ready{stream.fd(), POLLOUT, 0};
  while (::poll(&ready, 1, 0) <= 0) co_await stream.writable(stop);
  int error = 0;
  socklen_t size = sizeof(error);
  ::getsockopt(stream.fd(), SOL_SOCKET, SO_ERROR, &error, &size);
  if (error != 0) throwSystemError("Cannot connect", error);
  co_return stream;
}

Task<> pourOrStop(async::Stream& from, async::Stream& to, async::Deadline& both) {
  try {
    co_await copyStream(from, to, both.token());
  } catch (const Failure&) {
    both.stop();
  }
}

}  // namespace

// No child inherits these, whatever their flags: the spawn path closes all that it was not given.
Task<Fd> openHostSocket(int family, std::stop_token /*stop*/) {
  Fd socket(::socket(family, SOCK_STREAM, 0));
  if (!socket) throwSystemError("Cannot make a socket");
  co_return socket;
}

const std::vector<IpAddress>& loopbackAddresses() {
  static const std::vector<IpAddress> both = {IpAddress::parse("127.0.0.1").value(),
                                              IpAddress::parse("::1").value()};
  return both;
}

Task<std::vector<IpAddress>> resolveHost(std::string host, std::stop_token stop) {
  std::vector<IpAddress> addresses;
  if (const std::optional<IpAddress> literal = IpAddress::parse(host)) {
    addresses.push_back(*literal);
    co_return addresses;
  }
  // A lookup cannot be interrupted, so it gets a thread that nothing has to wait for.
  Pipe pipe = Pipe::open();
  std::thread(lookUp, host, std::move(pipe.write)).detach();
  async::Stream answer(std::move(pipe.read));
  while (true) {
    IpAddress address;
    const std::span<char> bytes(reinterpret_cast<char*>(address.bytes.data()),
                                address.bytes.size());
    const size_t count = co_await answer.readSome(bytes, stop);
    if (count != bytes.size()) break;
    addresses.push_back(address);
  }
  if (addresses.empty()) throw Failure(Fault::notFound, fmt::format("Cannot resolve {}.", host));
  co_return addresses;
}

Task<async::Stream> connectTo(SocketSource source, std::vector<IpAddress> addresses, uint16_t port,
                              std::stop_token stop) {
  std::string problem;
  for (const IpAddress& address : addresses) {
    const async::Deadline deadline(stop, connectPatience);
    try {
      Fd socket = co_await source(address.isV4() ? AF_INET : AF_INET6, deadline.token());
      co_return co_await connectOnce(std::move(socket), SocketAddress(address, port),
                                     deadline.token());
    } catch (const Failure& failure) {
      async::throwIfCancelled(stop);
      problem += fmt::format("{}, port {}: {}. ", address.toString(), port,
                             deadline.expired() ? "No answer" : failure.what());
    }
  }
  throw Failure(Fault::ioError, problem);
}

Task<> copyStream(async::Stream& from, async::Stream& to, std::stop_token stop) {
  std::vector<char> buffer(size_t{32} << 10);
  while (true) {
    const size_t count = co_await from.readSome(buffer, stop);
    if (count == 0) break;
    co_await to.writeAll(std::string_view(buffer.data(), count), stop);
  }
  ::shutdown(to.fd(), SHUT_WR);
}

Task<> bridge(async::Stream& one, async::Stream& other, std::stop_token stop) {
  async::Deadline both(stop);
  async::TaskGroup directions;
  directions.spawn(pourOrStop(one, other, both));
  directions.spawn(pourOrStop(other, one, both));
  co_await directions.join();
}

Acceptor::Acceptor(Fd socket, const IpAddress& address, uint16_t port, Handler handler)
    : port_(port), handler_(std::move(handler)) {
  SocketAddress bound(address, port);
  switchOn(socket.get(), SOL_SOCKET, SO_REUSEADDR);
  if (::bind(socket.get(), bound.get(), bound.size) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0 ||
      ::getsockname(socket.get(), bound.get(), &bound.size) != 0) {
    const int error = errno;
    throw Failure(
        error == EADDRINUSE ? Fault::exists : Fault::ioError,
        fmt::format("Cannot listen on port {}: {}.", port, std::generic_category().message(error)));
  }
  port_ = bound.port();
  listener_.emplace(std::move(socket));
  tasks_.spawn(acceptAll());
}

Task<> Acceptor::acceptAll() {
  const std::stop_token stop = closing_.get_token();
  while (true) {
    while (connections_ >= mostConnections) co_await connectionEnded_.wait(stop);
    co_await listener_->readable(stop);
    Fd connection(::accept(listener_->fd(), nullptr, nullptr));
    if (connection) {
      ::fcntl(connection.get(), F_SETFD, FD_CLOEXEC);
      tasks_.spawn(serve(std::move(connection)));
    } else if (errno == EMFILE || errno == ENFILE) {
      co_await async::sleep(std::chrono::milliseconds(50), stop);
    }
  }
}

Task<> Acceptor::serve(Fd connection) {
  ++connections_;
  const ScopeExit ended([this] {
    --connections_;
    connectionEnded_.notify();
  });
  switchOn(connection.get(), IPPROTO_TCP, TCP_NODELAY);
  async::Stream stream(std::move(connection));
  try {
    co_await handler_(stream, closing_.get_token());
  } catch (const Failure&) {
    co_return;
  }
}

Task<> Acceptor::close() {
  closing_.request_stop();
  co_await tasks_.join();
  listener_.reset();
}

}  // namespace lockstep::sandbox
