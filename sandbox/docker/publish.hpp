#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "sandbox/docker/container.hpp"
#include "sandbox/network/sockets.hpp"

namespace lockstep::sandbox::docker {

/// Ports of the host's loopback that lead to the same ports in a container. An engine can publish
/// only from a network with a way out, so each connection is relayed by a command instead. Await
/// `close` before destroying it.
class PublishedPorts {
 public:
  /// Leads them to this container. One that is taken is reported once, and tried on every call.
  Task<> open(std::vector<int> ports, std::weak_ptr<Container> container, Progress progress);
  Task<> close();

 private:
  Task<> relay(int port, async::Stream& client, std::stop_token stop);

  std::weak_ptr<Container> container_;
  std::map<int, std::unique_ptr<Acceptor>> acceptors_;
  std::set<int> reported_;
};

}  // namespace lockstep::sandbox::docker
