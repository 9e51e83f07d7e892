#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/far/home.hpp"
#include "server/far/link.hpp"
#include "server/far/route.hpp"

namespace lockstep::far {

class Shell;

/// Home's end of one connection to a far server. It lends the settings and answers model requests
/// by itself, while its link is being served:
///
///     auto connection = co_await Connection::open(home, route, stop);
///     protocol::Peer peer(connection->link(), {});  // Then `serve`, use, and `finish` the peer.
///     const std::string why = co_await connection->close();
class Connection {
 public:
  /// Throws a `Failure` that names the cause and the fix: `denied` for a refused login or a
  /// declined copy, `notFound` for a missing folder or program, `unsupported` if there is no build
  /// for that machine, and `ioError` for the rest.
  static Task<std::unique_ptr<Connection>> open(Home& home, Route route, std::stop_token stop);
  Connection(Home& home, Route route);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  Link& link() { return link_.value(); }
  /// The real paths of the route's folders.
  const std::vector<Path>& folders() const { return folders_; }
  /// Sends the settings again if they have changed.
  void lendSettings();

  /// Lets the far server end, and returns why the link ended, in a sentence. Await it before
  /// destroying this, once nothing serves the link.
  Task<std::string> close();

 private:
  Task<> start(std::stop_token stop);

  Home& home_;
  Route route_;
  std::unique_ptr<Shell> shell_;
  std::optional<Link> link_;
  std::vector<Path> folders_;
  Json lent_;
};

}  // namespace lockstep::far
