#include "server/model/key_proxy.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <utility>

#include "base/async/accept.hpp"

namespace lockstep::model {
namespace {

Fd claimProxyRole(const Path& state) {
  makePrivateFolders(state);
  Fd lock = openFile(state / "proxy.lock", O_RDWR | O_CREAT);
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    throw Failure(Fault::exists,
                  "Another `lockstep proxy` is already running for " + state.string() + ".");
  }
  return lock;
}

Fd listenPrivately(const Path& path) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  if (path.native().size() >= sizeof(address.sun_path)) {
    throw Failure(Fault::invalidArguments,
                  fmt::format("{} is too long for a socket. Set LOCKSTEP_HOME to a shorter path.",
                              path.string()));
  }
  path.native().copy(address.sun_path, sizeof(address.sun_path) - 1);
  Fd socket(::socket(AF_UNIX, SOCK_STREAM, 0));
  if (!socket) throwSystemError("Cannot make a socket");
  ::fcntl(socket.get(), F_SETFD, FD_CLOEXEC);
  // We hold the lock, so a socket that is there was left by a proxy that died.
  ::unlink(path.c_str());
  // Nobody can connect before `listen`, and by then it is owner-only.
  if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
      ::chmod(path.c_str(), S_IRUSR | S_IWUSR) != 0 || ::listen(socket.get(), SOMAXCONN) != 0) {
    throwSystemError("Cannot listen at " + path.string());
  }
  return socket;
}

}  // namespace

KeyProxy::KeyProxy(const config::Settings& settings, const config::Paths& paths,
                   const std::vector<Path>& untrusted)
    : socket_(keyProxySocket(paths)),
      lock_(claimProxyRole(paths.state)),
      listener_(listenPrivately(socket_)),
      service_({.speaker = "`lockstep proxy`"}, settings, paths, untrusted) {}

KeyProxy::~KeyProxy() { ::unlink(socket_.c_str()); }

Task<> KeyProxy::serve(std::stop_token stop) {
  try {
    co_await acceptClients(stop);
  } catch (const Cancelled&) {
    ::unlink(socket_.c_str());
  }
  co_await clients_.join();
  co_await service_.close();
}

Task<> KeyProxy::acceptClients(std::stop_token stop) {
  while (true) {
    Fd connection = co_await async::acceptNext(listener_, stop);
    clients_.spawn(service_.serveClient(std::move(connection), stop));
  }
}

}  // namespace lockstep::model
