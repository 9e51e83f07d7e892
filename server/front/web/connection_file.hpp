#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "server/config/paths.hpp"

namespace lockstep::web {

struct Connection {
  uint16_t port = 0;
  std::string bearerToken;
};

/// Tells a launcher how to reach the workspace's web server. It is owner-only, and lies in the
/// state folder, which commands cannot read.
class ConnectionFile {
 public:
  ConnectionFile(const config::Paths& paths, const Path& root);
  ConnectionFile(const ConnectionFile&) = delete;
  ConnectionFile& operator=(const ConnectionFile&) = delete;
  /// Removes the file, if it was claimed.
  ~ConnectionFile();

  /// Makes this process the workspace's web server, unless another one is.
  bool claim();
  void write(const Connection& connection) const;
  /// Nothing while the server is still starting.
  std::optional<Connection> read() const;

 private:
  Path path_;
  Fd lock_;
};

}  // namespace lockstep::web
