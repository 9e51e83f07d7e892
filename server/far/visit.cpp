#include "server/far/visit.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "base/async/accept.hpp"
#include "base/failure.hpp"
#include "server/config/lent.hpp"
#include "server/far/route.hpp"
#include "server/remote/socket.hpp"

namespace lockstep::far {
namespace {

/// Longer than home waits, since a server that ends takes its background commands with it.
constexpr std::chrono::minutes homeTimeout{2};

/// A record lock, since the kernel says who holds one of those.
struct flock wholeFile() {
  struct flock range{};
  range.l_type = F_WRLCK;
  range.l_whence = SEEK_SET;
  return range;
}

bool tryLockVisit(const Fd& file) {
  struct flock range = wholeFile();
  struct stat status{};
  // Its last holder may have removed it since it was opened.
  return ::fcntl(file.get(), F_SETLK, &range) == 0 && ::fstat(file.get(), &status) == 0 &&
         status.st_nlink > 0;
}

Path lockOfVisit(const Path& folder) { return folder.native() + ".lock"; }

/// The lock must be held.
void removeVisit(const Path& folder) {
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
  std::filesystem::remove(lockOfVisit(folder), ignored);
}

/// Those of servers that were killed.
void removeDeadVisits(const Path& parent) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(parent, ignored)) {
    if (entry.path().extension() != ".lock") continue;
    const Fd file(::open(entry.path().c_str(), O_RDWR | O_CLOEXEC));
    if (file && tryLockVisit(file)) removeVisit(parent / entry.path().stem());
  }
}

Fd takeOverVisit(const Path& folder) {
  constexpr std::chrono::seconds timeToEnd{10};
  makePrivateFolders(folder.parent_path());
  removeDeadVisits(folder.parent_path());
  const auto start = std::chrono::steady_clock::now();
  bool asked = false;
  while (true) {
    Fd file = openFile(lockOfVisit(folder), O_RDWR | O_CREAT);
    if (tryLockVisit(file)) return file;
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > 2 * timeToEnd) {
      throw Failure(Fault::conflict, "The server of the last connection still holds " +
                                         lockOfVisit(folder).string() + ". End that process.");
    }
    struct flock holder = wholeFile();
    if (::fcntl(file.get(), F_GETLK, &holder) != 0) throwSystemError("Cannot lock a file");
    // It has no number if it runs in another container, or on another host.
    if (holder.l_type != F_UNLCK && holder.l_pid > 0) {
      if (!std::exchange(asked, true)) ::kill(holder.l_pid, SIGTERM);
      if (waited > timeToEnd) ::kill(holder.l_pid, SIGKILL);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

Path folderOfVisit(const Path& state, const std::string& name) {
  constexpr size_t longestName = 16;
  if (name.empty() || name.size() > longestName ||
      name.find_first_not_of("0123456789abcdef") != std::string::npos) {
    throw Failure(Fault::invalidArguments, "A far server's name is up to 16 hex digits.");
  }
  return state / "far" / name;
}

/// Until it has read this, home sends nothing that the shell could take for a command.
async::Stream greeted(Fd output) {
  writeAll(output.get(), "\n" + greeting() + "\n", "the connection");
  return async::Stream(std::move(output));
}

}  // namespace

Visit::Visit(const Path& state, const std::string& name, Fd input, Fd output)
    : folder_(folderOfVisit(state, name)),
      lock_(takeOverVisit(folder_)),
      listener_(remote::listenIn(folder_, std::string(config::Lent::socketName))),
      link_(async::Stream(std::move(input)), greeted(std::move(output)), homeTimeout) {
  ::setenv(config::Lent::variable, folder_.c_str(), 1);
  link_.onSettings = [this](std::string_view lent) {
    writePrivateFile(folder_ / config::Lent::fileName, lent, Durability::cached);
  };
  link_.whileServed = [this](std::stop_token stop) { return acceptModelRequests(std::move(stop)); };
}

Visit::~Visit() { removeVisit(folder_); }

Task<> Visit::acceptModelRequests(std::stop_token stop) {
  while (true) {
    co_await link_.tunnels().untilRoom(stop);
    Fd connection = co_await async::acceptNext(listener_, stop);
    if (remote::isTrusted(connection)) link_.tunnels().open(std::move(connection));
  }
}

}  // namespace lockstep::far
