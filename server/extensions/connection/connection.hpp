#pragma once

#include <chrono>
#include <stop_token>
#include <string>

#include "protocol/peer.hpp"

namespace lockstep::extensions {

/// A JSON-RPC peer and its transport, for a program that may hang, flood, print garbage or die. A
/// front end serves its client through every fault; this ends the connection to a program that
/// misbehaves, and says why. Await `close` before destroying it.
class Connection : protected protocol::Transport {
 public:
  static constexpr size_t maxMessageBytes = size_t{16} << 20;

  struct Options {
    protocol::Dialect dialect;
    /// How many messages that are not JSON-RPC the program may send between two answers.
    size_t toleratedGarbage = 0;
  };

  explicit Connection(Options options);

  /// Once the connection has ended, its requests throw a `Failure` with the reason.
  protocol::Peer& peer() { return peer_; }

  /// Breaks the connection off. `reason` reads on from the program's name: "exited with code 1.".
  void end(const std::string& reason);
  bool ended() const { return peer_.closed(); }
  /// Sentences that may explain why the program does not answer, each after a space.
  virtual std::string diagnostics() const;

  std::stop_token endToken() const { return peer_.closeToken(); }
  /// For a task that ends with the connection.
  void spawn(Task<> task) { tasks_.spawn(std::move(task)); }

  /// Disconnects politely if the program is still there, and waits for every task.
  Task<> close();

 protected:
  virtual Task<> disconnect() = 0;
  virtual void onEnd() {}

  /// Ends the connection if the program sends more than any honest one would.
  void countTraffic(size_t messages, size_t bytes);

 private:
  void noteGarbage(std::string_view text);

  protocol::Peer peer_;

  size_t toleratedGarbage_;
  size_t garbageCount_ = 0;
  std::string firstGarbage_;
  std::chrono::steady_clock::time_point windowStart_;
  size_t windowMessages_ = 0;
  size_t windowBytes_ = 0;

  async::TaskGroup tasks_;
};

}  // namespace lockstep::extensions
