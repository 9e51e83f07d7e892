#include "server/remote/socket.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"

namespace lockstep::remote {
namespace {

/// `bind` or `connect`.
using AddressCall = int (*)(int, const sockaddr*, socklen_t);

/// These return 0, or the error's number.
int callWithPath(AddressCall call, const Fd& socket, const Path& path) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  if (path.native().size() >= sizeof(address.sun_path)) return ENAMETOOLONG;
  path.native().copy(address.sun_path, sizeof(address.sun_path) - 1);
  const int result = call(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address));
  return result == 0 ? 0 : errno;
}

/// An address holds about 100 bytes, so a folder with a longer path is reached by a short alias.
int callInFolder(AddressCall call, const Fd& socket, const Path& folder, const std::string& name) {
  const int error = callWithPath(call, socket, folder / name);
  if (error != ENAMETOOLONG) return error;
#ifdef LOCKSTEP_PORTABLE
  std::string scratch = "/tmp/lockstep-XXXXXX";
  if (::mkdtemp(scratch.data()) == nullptr) return errno;
  const Path alias = Path(scratch) / "in";
  const ScopeExit remove([&] {
    ::unlink(alias.c_str());
    ::rmdir(scratch.c_str());
  });
  if (::symlink(folder.c_str(), alias.c_str()) != 0) return errno;
#else
  const Fd handle(::open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!handle) return errno;
  const Path alias = fmt::format("/proc/self/fd/{}", handle.get());
#endif
  return callWithPath(call, socket, alias / name);
}

Fd newUnixSocket() {
  Fd socket(::socket(AF_UNIX, SOCK_STREAM, 0));
  if (socket) {
    ::fcntl(socket.get(), F_SETFD, FD_CLOEXEC);
    ::fcntl(socket.get(), F_SETFL, O_NONBLOCK);
  }
  return socket;
}

#ifndef LOCKSTEP_PORTABLE
/// The lines of a process's status that say how many system call filters it runs under.
std::optional<std::string> filtersOf(const std::string& process) {
  const Fd file(::open(fmt::format("/proc/{}/status", process).c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  const std::string status = readAll(file.get(), "a process's status");
  std::string lines;
  for (const std::string_view line : split(status, '\n')) {
    if (line.starts_with("Seccomp")) lines += line;
  }
  return lines;
}

/// The sandboxes keep commands from the socket. This is a second check: each command runs under
/// more filters than the Lockstep that started it, and can never shed them.
bool isConfinedAsWeAre(const Fd& connection, pid_t process) {
  constexpr int peerPidFdOption = 77;  // SO_PEERPIDFD, from Linux 6.5.
  int handle = -1;
  socklen_t size = sizeof(handle);
  if (::getsockopt(connection.get(), SOL_SOCKET, peerPidFdOption, &handle, &size) != 0 &&
      errno != ENOPROTOOPT) {
    return false;
  }
  const Fd peer(handle);
  try {
    const std::optional<std::string> filters = filtersOf(std::to_string(process));
    // If it has ended, its number may be another's by now.
    pollfd ended{peer.get(), POLLIN, 0};
    return filters && filters == filtersOf("self") && ::poll(&ended, 1, 0) == 0;
  } catch (const Failure&) {
    return false;
  }
}
#endif

}  // namespace

Fd listenIn(const Path& folder, const std::string& name) {
  makePrivateFolders(folder);
  Fd socket = newUnixSocket();
  if (!socket) throwSystemError("Cannot make a socket");
  // Under its own name, a socket that does not listen yet would pass for a dead one.
  const Path early = folder / ("." + name);
  const ScopeExit removeEarly([&] { ::unlink(early.c_str()); });
  const std::string action = "Cannot listen in " + folder.string();
  if (const int error = callInFolder(::bind, socket, folder, early.filename()))
    throwSystemError(action, error);
  if (::chmod(early.c_str(), S_IRUSR | S_IWUSR) != 0 || ::listen(socket.get(), SOMAXCONN) != 0 ||
      ::rename(early.c_str(), (folder / name).c_str()) != 0) {
    throwSystemError(action);
  }
  return socket;
}

Fd connectIn(const Path& folder, const std::string& name) {
  Fd socket = newUnixSocket();
  if (!socket) return socket;
  const int error = callInFolder(::connect, socket, folder, name);
  if (error == ECONNREFUSED) ::unlink((folder / name).c_str());
  if (error != 0) socket.reset();
  return socket;
}

bool isTrusted(const Fd& connection) {
#ifdef __APPLE__
  uid_t user = 0;
  gid_t group = 0;
  return ::getpeereid(connection.get(), &user, &group) == 0 && user == ::geteuid();
#else
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (::getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return false;
#ifndef LOCKSTEP_PORTABLE
  if (!isConfinedAsWeAre(connection, peer.pid)) return false;
#endif
  return peer.uid == ::geteuid();
#endif
}

}  // namespace lockstep::remote
