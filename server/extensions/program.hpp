#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/call/tool.hpp"
#include "server/extensions/connection/connection.hpp"
#include "server/extensions/services.hpp"
#include "server/extensions/spec.hpp"
#include "server/secrets/redactor.hpp"

namespace lockstep::extensions {

/// The life cycle that MCP servers and extensions share. The program is started when first needed,
/// and again after it has died or stopped answering. Every `Failure` thrown here names the program.
/// Await `close` before destroying it.
class Program {
 public:
  Program(const Services& services, ProgramSpec spec)
      : services_(services), spec_(std::move(spec)) {}
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  virtual ~Program() = default;

  const Services& services() const { return services_; }
  const ProgramSpec& spec() const { return spec_; }
  /// The tools that it last listed. They outlast a crash, so that the next call restarts it.
  const call::Toolset& tools() const { return tools_; }

  /// Begins to start it, unless it is up, is starting, or failed to start a moment ago.
  void start();
  /// Waits until a start that is under way has succeeded or failed.
  Task<> awaitStart(std::stop_token stop);
  /// Starts the program if necessary. Throws if it cannot start.
  Task<std::shared_ptr<Connection>> ensureStarted(std::stop_token stop);

  bool up() const { return connection_ && !connection_->ended(); }
  bool starting() const { return starting_; }
  bool everStarted() const { return everStarted_; }
  /// Why its latest start failed, if it did.
  const std::optional<Failure>& failure() const { return failure_; }
  /// Why some of the tools that it lists were left out.
  const std::vector<std::string>& warnings() const { return warnings_; }

  virtual Task<> close();

 protected:
  /// Opens a connection and registers its handlers. `resolved` has its variables filled in.
  virtual Task<std::shared_ptr<Connection>> connect(const ProgramSpec& resolved,
                                                    std::stop_token stop) = 0;
  /// May throw `RpcError`, or a `Failure` whose message reads on from the program's name.
  virtual Task<> handshake(Connection& connection, std::stop_token stop) = 0;

  /// A request that costs the program nothing to answer.
  virtual std::string pingMethod() const { return "ping"; }
  /// Adds what every request to the running program must carry.
  virtual Json withMetadata(Json params) const { return params; }

  /// Sends a request, starting the program if necessary. `deadline` is set to the program's
  /// `timeout` once it is up. `params` is redacted; the members of `verbatim` are added as they
  /// are.
  Task<Json> request(std::string method, Json params, async::Deadline& deadline,
                     Json verbatim = Json());
  /// Null unless it is up.
  protocol::Peer* peer() const { return up() ? &connection_->peer() : nullptr; }
  void setTools(call::Toolset tools, std::vector<std::string> warnings);
  /// A failure that names the program, and holds none of its secrets.
  Failure namedFailure(Fault fault, std::string_view predicate) const;

 private:
  Task<> launch();
  void noteFailedStart(Failure failure);
  Task<> stopIfStuck(std::stop_token stop);
  void closeInBackground(std::shared_ptr<Connection> connection);

  Services services_;
  ProgramSpec spec_;
  secrets::Redactor secrets_;
  call::Toolset tools_;
  std::vector<std::string> warnings_;

  std::shared_ptr<Connection> connection_;
  bool starting_ = false;
  bool everStarted_ = false;
  /// Set when a request was cancelled or timed out. The next one is preceded by a ping.
  bool mayBeStuck_ = false;
  std::optional<Failure> failure_;
  int failedStarts_ = 0;
  std::chrono::steady_clock::time_point retryAt_;

  async::Condition startEnded_;
  std::stop_source closing_;
  async::TaskGroup tasks_;
};

/// An HTTP server has dropped its session. It did not run the request, so a retry is safe.
class ConnectionExpired : public Failure {
 public:
  ConnectionExpired() : Failure(Fault::ioError, "has ended its session (HTTP 404).") {}
};

}  // namespace lockstep::extensions
