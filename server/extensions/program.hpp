#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/call/tool.hpp"
#include "server/extensions/link/link.hpp"
#include "server/extensions/services.hpp"
#include "server/extensions/spec.hpp"
#include "server/secrets/redactor.hpp"

namespace lockstep::extensions {

/// Keeps an MCP server or an extension going: it starts when needed, and again after it has died
/// or stopped answering. Every `Failure` from here names it. Await `close` before destroying it.
class Program : public Link::Owner {
 public:
  Program(const Services& services, ProgramSpec spec)
      : services_(services), spec_(std::move(spec)) {}

  const Services& services() const { return services_; }
  const ProgramSpec& spec() const { return spec_; }
  /// As it last listed them, so that a call after a crash finds its tool and restarts it.
  const call::Toolset& tools() const { return tools_; }

  /// Begins to start it, unless it is up, is starting, or failed to start a moment ago.
  void start();
  /// Waits for a start that is under way, whatever comes of it.
  Task<> settle(std::stop_token stop);
  /// Starts it if need be. Throws why it cannot be had.
  Task<std::shared_ptr<Link>> connection(std::stop_token stop);

  bool up() const { return link_ && !link_->ended(); }
  bool starting() const { return starting_; }
  bool everStarted() const { return everStarted_; }
  /// Why its latest start failed, if it did.
  const std::optional<Failure>& failure() const { return failure_; }
  /// What it offers that had to be left out.
  const std::vector<std::string>& warnings() const { return warnings_; }

  Task<> close();

 protected:
  /// Opens the transport for `resolved`, which has its variables filled in.
  virtual Task<std::shared_ptr<Link>> connect(const ProgramSpec& resolved,
                                              std::stop_token stop) = 0;
  /// The handshake. It may throw `RpcError`, or a `Failure` whose message follows the name.
  virtual Task<> greet(Link& link, std::stop_token stop) = 0;

  /// Starts the clock of `deadline` once the program is up, and asks.
  Task<Json> request(std::string method, Json params, async::Deadline& deadline);
  /// Null unless it is up.
  Link* link() const { return up() ? link_.get() : nullptr; }
  void offer(call::Toolset tools, std::vector<std::string> warnings);
  /// A failure that names the program, and holds none of its secrets.
  Failure blame(Fault fault, std::string_view predicate) const;

 private:
  Task<> launch();
  void noteFailedStart(Failure failure);
  Task<> checkOnSuspect(std::stop_token stop);
  void retire(std::shared_ptr<Link> link);

  Services services_;
  ProgramSpec spec_;
  secrets::Redactor secrets_;
  call::Toolset tools_;
  std::vector<std::string> warnings_;

  std::shared_ptr<Link> link_;
  bool starting_ = false;
  bool everStarted_ = false;
  /// A request was given up on, so it may be stuck.
  bool suspect_ = false;
  std::optional<Failure> failure_;
  int failedStarts_ = 0;
  std::chrono::steady_clock::time_point retryAt_;

  async::Condition settled_;
  std::stop_source closing_;
  async::TaskGroup tasks_;
};

/// The other side has forgotten the connection, and has not acted on the request.
class ConnectionExpired : public Failure {
 public:
  ConnectionExpired() : Failure(Fault::ioError, "has ended its session (HTTP 404).") {}
};

}  // namespace lockstep::extensions
