#include "server/front/web/connection_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/failure.hpp"
#include "protocol/json_reader.hpp"

namespace lockstep::web {
namespace {

constexpr int64_t connectionFormat = 1;

}  // namespace

ConnectionFile::ConnectionFile(const config::Paths& paths, const Path& root)
    : path_(paths.workspaceState(root) / "web.json") {}

ConnectionFile::~ConnectionFile() {
  if (lock_) ::unlink(path_.c_str());
}

bool ConnectionFile::claim() {
  makePrivateFolders(path_.parent_path());
  Fd lock = openFile(path_.parent_path() / "web.lock", O_RDWR | O_CREAT | O_NOFOLLOW);
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno == EWOULDBLOCK) return false;
    throwSystemError("Cannot lock " + path_.string());
  }
  lock_ = std::move(lock);
  // What a server that was killed left behind.
  ::unlink(path_.c_str());
  return true;
}

void ConnectionFile::write(const Connection& connection) const {
  const Json content{
      {"format", connectionFormat}, {"port", connection.port}, {"token", connection.bearerToken}};
  writePrivateFile(path_, content.dump(), Durability::cached);
}

std::optional<Connection> ConnectionFile::read() const {
  const std::optional<std::string> text = readFileIfPresent(path_);
  if (!text) return std::nullopt;
  const Json content = Json::parse(*text);
  const JsonReader reader(content, path_.string());
  if (reader["format"].integer() > connectionFormat) {
    throw Failure(Fault::unsupported,
                  "A newer Lockstep is serving this workspace's page. Use that one, or stop it.");
  }
  return Connection{static_cast<uint16_t>(reader["port"].integer(1, UINT16_MAX)),
                    reader["token"].text()};
}

}  // namespace lockstep::web
