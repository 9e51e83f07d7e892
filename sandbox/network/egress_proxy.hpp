#pragma once

#include <functional>
#include <string>

#include "sandbox/network/egress_request.hpp"
#include "sandbox/network/sockets.hpp"
#include "sandbox/process.hpp"

namespace lockstep::sandbox {

struct EgressDecision {
  Endpoint target;
  bool allowed = false;
  /// For a refusal, what would have to be listed: the target, or the address that it led to.
  std::string missing;
};

/// One command's only way out: an HTTP and CONNECT proxy on its box's loopback, with a credential
/// that the box's other commands do not have. Await `close` before destroying it.
class EgressProxy {
 public:
  /// Told before anything is connected. If it throws, nothing is.
  using Observer = std::function<void(const EgressDecision&)>;

  /// `socket` is an IPv4 one from the box. `user` has the user's own proxy variables.
  EgressProxy(Fd socket, HostList hosts, Environment user, Observer observer);

  /// Names this proxy in the usual variables, in place of any other.
  void announceIn(Environment& environment) const;
  /// Revokes the credential and cuts its tunnels.
  Task<> close() { return acceptor_.close(); }

 private:
  class Exchange;

  HostList hosts_;
  Environment user_;
  Observer observer_;
  std::string credentials_;
  Acceptor acceptor_;
};

}  // namespace lockstep::sandbox
