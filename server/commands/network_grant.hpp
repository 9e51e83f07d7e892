#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "sandbox/backend.hpp"
#include "server/config/settings.hpp"
#include "server/events/permissions.hpp"

namespace lockstep::sandbox {
class EgressProxy;
class PortRelay;
struct EgressDecision;
}  // namespace lockstep::sandbox

namespace lockstep::commands {

/// The hosts and ports that a command gets, from the settings and its permissions together. With
/// the host's whole network it needs none.
struct NetworkWants {
  std::vector<std::string> hosts;
  std::set<int> publish;
  std::set<int> hostPorts;

  /// Throws `invalidArguments` for what is not a host, or cannot go together.
  static NetworkWants of(const config::Settings& settings, const events::Permissions& permissions);
  bool empty() const { return hosts.empty() && publish.empty() && hostPorts.empty(); }

  /// For a backend that `grantsLoopback`: moves all that is on this machine into the policy.
  void moveLoopbackInto(sandbox::Policy& policy);
};

/// A box's commands share one loopback, so those that want the same host port share its relay.
using HostPortRelays =
    std::map<std::pair<const sandbox::Box*, int>, std::weak_ptr<sandbox::PortRelay>>;

/// One command's proxy and relays. Await `close` before destroying it, also if `open` threw.
class NetworkGrant {
 public:
  /// Told once of each host and port that is allowed or refused.
  using Observer = std::function<void(const std::string& host, int port, bool allowed)>;

  /// For a program that belongs to no session, and so has no log: refusals go to standard error.
  static Observer reportRefusals(std::string program);

  explicit NetworkGrant(HostPortRelays& shared);
  NetworkGrant(const NetworkGrant&) = delete;
  NetworkGrant& operator=(const NetworkGrant&) = delete;
  ~NetworkGrant();

  /// Adds the proxy's variables to `environment`. The box must outlive the grant's `close`.
  Task<> open(sandbox::Box& box, NetworkWants wants, sandbox::Environment& environment,
              Observer observer, std::stop_token stop);
  Task<> close();

  /// What would have had to be listed, for the refusals since the last call.
  std::vector<std::string> takeRefused();

 private:
  void note(const sandbox::EgressDecision& decision);

  HostPortRelays& shared_;
  Observer observer_;
  std::unique_ptr<sandbox::EgressProxy> proxy_;
  std::vector<std::shared_ptr<sandbox::PortRelay>> relays_;
  std::set<std::pair<std::string, bool>> decided_;
  std::vector<std::string> refused_;
};

}  // namespace lockstep::commands
