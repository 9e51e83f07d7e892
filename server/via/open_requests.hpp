#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/async/loop.hpp"
#include "base/failure.hpp"
#include "protocol/json.hpp"

namespace lockstep::via {

/// The editor's requests that have no answer yet. They wait while there is no far server. Of those
/// that a lost one had, what is safe to repeat is repeated, and the rest fail as `interrupted`.
class OpenRequests {
 public:
  static constexpr size_t most = 4096;

  struct Request {
    Json id;
    std::string method;
    /// As the editor sent them.
    Json params;
    bool sent = false;
    int timesSent = 0;
    std::chrono::steady_clock::time_point waitingSince;
    /// For a prompt: the turn that has logged it.
    std::optional<std::string> turnId;
    /// For a prompt: its session has logged something since, which may have come of it.
    bool mayHaveActed = false;
  };

  /// `reply` sends a message to the editor. A request waits for a connection for `patience`.
  OpenRequests(std::function<void(Json)> reply, async::Duration patience)
      : reply_(std::move(reply)), patience_(patience) {}

  /// Sends a request under that number, or throws why it cannot be sent.
  std::function<void(int64_t number, const Request& request)> send;
  /// Why there is no connection, for the error of a request that has waited too long.
  std::string trouble;

  /// Throws `tooLarge` if too many are open.
  void add(int64_t number, Json id, std::string method, Json params);
  /// Removes the one that the far server has answered.
  std::optional<Request> take(int64_t number);
  /// Fails it if it is waiting. Otherwise returns the number to cancel it by, if it is open.
  std::optional<int64_t> cancel(const Json& id);
  /// Of each `session/event` that the editor gets.
  void noteEvent(const Json& params);

  void connectionLost();
  /// Once the sessions have been caught up with.
  void connectionReady();
  void failAll(const Failure& failure);

 private:
  void dispatch(int64_t number);
  void fail(int64_t number, const Failure& failure);
  void failOverdue();

  std::function<void(Json)> reply_;
  async::Duration patience_;
  bool ready_ = false;
  /// In the order of their coming.
  std::map<int64_t, Request> open_;
  async::Timer overdue_;
};

}  // namespace lockstep::via
