#include "server/commands/network_grant.hpp"

#include <fmt/format.h>
#include <sys/socket.h>

#include <algorithm>
#include <utility>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "sandbox/network/egress_proxy.hpp"
#include "sandbox/network/port_relay.hpp"

namespace lockstep::commands {
namespace {

constexpr size_t mostHostsDecided = 1000;
constexpr size_t mostRefusalsNamed = 20;

Task<std::shared_ptr<sandbox::PortRelay>> openRelay(sandbox::SocketSource from,
                                                    sandbox::SocketSource to, int port,
                                                    const char* advice, std::stop_token stop) {
  try {
    co_return co_await sandbox::PortRelay::open(from, to, static_cast<uint16_t>(port), stop);
  } catch (const Failure& failure) {
    if (failure.fault() == Fault::cancelled || failure.fault() == Fault::unsupported) throw;
    throw Failure(failure.fault(),
                  fmt::format("The command was not run. {} {}", failure.what(), advice));
  }
}

}  // namespace

NetworkWants NetworkWants::of(const config::Settings& settings,
                              const events::Permissions& permissions) {
  if (settings.sandbox.network.all || permissions.hostNetwork) return {};
  NetworkWants wants{settings.sandbox.network.hosts,
                     {permissions.publish.begin(), permissions.publish.end()},
                     {permissions.hostPorts.begin(), permissions.hostPorts.end()}};
  wants.hosts.insert(wants.hosts.end(), permissions.hosts.begin(), permissions.hosts.end());
  const sandbox::HostList checked(wants.hosts);
  for (const int port : wants.publish) {
    if (!wants.hostPorts.contains(port)) continue;
    throw Failure(Fault::invalidArguments,
                  fmt::format("Port {} cannot be in both `publish` and `hostPorts`.", port));
  }
  return wants;
}

void NetworkWants::moveLoopbackInto(sandbox::Policy& policy) {
  policy.listenPorts.assign(publish.begin(), publish.end());
  hostPorts.merge(publish);
  std::erase_if(hosts, [&](const std::string& host) {
    const std::optional<sandbox::Endpoint> endpoint = sandbox::Endpoint::parse(host);
    if (!endpoint || endpoint->host != "localhost") return false;
    hostPorts.insert(endpoint->port);
    // A test's server takes whichever port is free.
    if (endpoint->port == 0) policy.listenPorts = {0};
    return true;
  });
  policy.connectPorts.assign(hostPorts.begin(), hostPorts.end());
  hostPorts.clear();
  publish.clear();
}

NetworkGrant::Observer NetworkGrant::reportRefusals(std::string program) {
  return [program = std::move(program)](const std::string& host, int port, bool allowed) {
    if (allowed) return;
    fmt::print(stderr, "lockstep: {} may not connect to {}, port {}.\n", printable(program), host,
               port);
  };
}

NetworkGrant::NetworkGrant(HostPortRelays& shared) : shared_(shared) {}

NetworkGrant::~NetworkGrant() = default;

Task<> NetworkGrant::open(sandbox::Box& box, NetworkWants wants, sandbox::Environment& environment,
                          Observer observer, std::stop_token stop) {
  const sandbox::SocketSource outside = sandbox::openHostSocket;
  const sandbox::SocketSource inside = [&box](int family, std::stop_token token) {
    return box.openSocket(family, std::move(token));
  };
  for (const int port : wants.publish) {
    auto relay =
        co_await openRelay(outside, inside, port, "Publish another port of the host.", stop);
    relays_.push_back(std::move(relay));
  }
  for (const int port : wants.hostPorts) {
    std::shared_ptr<sandbox::PortRelay> relay = shared_[{&box, port}].lock();
    if (!relay)
      relay =
          co_await openRelay(inside, outside, port, "End the session's own server there.", stop);
    shared_[{&box, port}] = relays_.emplace_back(std::move(relay));
  }
  if (wants.hosts.empty()) co_return;

  observer_ = std::move(observer);
  Fd socket = co_await box.openSocket(AF_INET, stop);
  proxy_ = std::make_unique<sandbox::EgressProxy>(
      std::move(socket), sandbox::HostList(wants.hosts), sandbox::currentEnvironment(),
      [this](const sandbox::EgressDecision& decision) { note(decision); });
  proxy_->announceIn(environment);
}

void NetworkGrant::note(const sandbox::EgressDecision& decision) {
  const bool named =
      std::find(refused_.begin(), refused_.end(), decision.missing) != refused_.end();
  if (!decision.allowed && !named && refused_.size() < mostRefusalsNamed) {
    refused_.push_back(decision.missing);
  }
  std::pair<std::string, bool> key(decision.target.toString(), decision.allowed);
  if (decided_.contains(key)) return;
  // Nothing may be reached without a record, and a command must not be able to flood the log.
  if (decided_.size() == mostHostsDecided) {
    throw Failure(Fault::denied,
                  fmt::format("A command may try {} hosts at most.", mostHostsDecided));
  }
  observer_(decision.target.host, decision.target.port, decision.allowed);
  decided_.insert(std::move(key));
}

std::vector<std::string> NetworkGrant::takeRefused() { return std::exchange(refused_, {}); }

Task<> NetworkGrant::close() {
  if (proxy_) co_await proxy_->close();
  proxy_.reset();
  std::vector<std::shared_ptr<sandbox::PortRelay>> held = std::exchange(relays_, {});
  for (std::shared_ptr<sandbox::PortRelay>& relay : held) {
    if (relay.use_count() == 1) {
      std::erase_if(shared_, [&](const auto& entry) { return entry.second.lock() == relay; });
      co_await relay->close();
    }
    relay.reset();
  }
}

}  // namespace lockstep::commands
