#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "base/async/sync.hpp"
#include "sandbox/docker/engine.hpp"

namespace lockstep::sandbox::docker {

/// One running container, and the line to its keeper (see `scripts.hpp`). It ends when this is
/// destroyed; `remove` also waits for that.
class Container {
 public:
  /// Throws `sandboxUnavailable`.
  static Task<std::shared_ptr<Container>> start(Engine engine, std::string image, Words options,
                                                std::stop_token stop);
  explicit Container(Engine engine);

  const Engine& engine() const { return engine_; }
  const std::string& name() const { return name_; }

  Task<bool> answers();
  Task<> remove();

  /// Every `beginLaunch` is followed by an `endLaunch`, with the id of the command if it started.
  /// No sweep runs in between, since it would not know the new process.
  Task<> beginLaunch(std::stop_token stop);
  void endLaunch(std::optional<int> command);
  void signal(int command, int number);
  /// Kills what the command left behind. Returns false if the container has gone instead.
  Task<bool> sweepAfter(int command);
  bool busy() const { return !running_.empty(); }

  /// The namespaces to join for its network, or none if that is not open to this user: the engine
  /// is root's or in a virtual machine, or the runtime has a network stack of its own.
  Task<std::vector<int>> network(std::stop_token stop);

 private:
  void tell(const std::string& line);
  /// Nothing if the keeper has gone, or is stuck.
  Task<std::optional<std::string>> ask(std::string verb, std::string arguments,
                                       std::stop_token stop);

  Engine engine_;
  std::string name_;
  std::unique_ptr<Child> client_;
  /// What the client last printed besides the keeper's answers.
  std::string noise_;
  async::Mutex asking_;
  async::Mutex removing_;
  bool removed_ = false;

  std::set<int> running_;
  size_t launching_ = 0;
  size_t sweeping_ = 0;
  async::Condition phaseChanged_;
  std::vector<Fd> namespaces_;
};

}  // namespace lockstep::sandbox::docker
