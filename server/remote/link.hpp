#pragma once

#include <memory>
#include <optional>
#include <string>

#include "protocol/peer.hpp"

namespace lockstep::remote {

/// A connection to another Lockstep process. Unlike with a bare `Peer`, a `Failure` arrives at the
/// other end as it was thrown. The `Directory` that made it runs it.
class Link {
 public:
  Link(Fd socket, std::string name);

  /// That of the socket which it leads to. Empty if the other side made the connection.
  const std::string& name() const { return name_; }
  protocol::Peer& peer() { return peer_; }
  /// False as soon as the other side has gone, even if its last messages are still to be read.
  bool alive() const;
  /// Whether an answer to `askWithin` is overdue.
  bool stalled() const { return overdue_ > 0; }

  void answer(std::string method, protocol::Peer::RequestHandler handler);
  /// Throws `ioError` if the connection ends first.
  Task<Json> ask(std::string method, Json params, std::stop_token stop);
  /// Nothing if the answer takes longer, and then at once until that answer has come.
  Task<std::optional<Json>> askWithin(async::Duration patience, std::string method, Json params,
                                      std::stop_token stop);

  /// For a task that ends once the connection has. `run` waits for it.
  void spawn(Task<> task) { tasks_.spawn(std::move(task)); }
  Task<> untilClosed(std::stop_token stop);
  Task<> run();

 private:
  struct Awaited;
  Task<> askFor(std::shared_ptr<Awaited> awaited, std::string method, Json params);

  std::string name_;
  /// The peer owns it.
  int socket_;
  protocol::Peer peer_;
  size_t overdue_ = 0;
  async::TaskGroup tasks_;
};

}  // namespace lockstep::remote
