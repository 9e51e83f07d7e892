#pragma once

#include <stop_token>
#include <string>
#include <variant>

#include "base/async/task.hpp"
#include "protocol/json.hpp"

namespace lockstep::protocol {

class Peer;

/// A message that is JSON text already.
struct Serialised {
  std::string text;
};

using Message = std::variant<Json, Serialised>;

/// Carries a `Peer`'s messages: over two streams, to a child process, or in HTTP requests. It knows
/// nothing of ids, handlers or errors.
class Transport {
 public:
  Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  /// Gives what arrives to `Peer::receive`, until the input ends or `stop` is requested.
  virtual Task<> serve(Peer& peer, std::stop_token stop) = 0;

  /// Sends a message in the background. Nobody is told if that fails.
  virtual void post(Message message) = 0;
  /// Sends a message for a caller who waits. A transport whose messages can fail one by one, as
  /// HTTP's do, throws here.
  virtual Task<> send(Json message, std::stop_token /*stop*/) {
    post(std::move(message));
    co_return;
  }

  /// Whether so much is queued that producers should wait for `drained`.
  virtual bool congested() const { return false; }
  virtual Task<> drained(std::stop_token /*stop*/) { co_return; }

  /// Called once, when the peer has nothing more to send. Ends the transport's own tasks.
  virtual Task<> finish() = 0;
};

}  // namespace lockstep::protocol
