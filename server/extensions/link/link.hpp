#pragma once

#include <chrono>
#include <map>
#include <stop_token>
#include <string>

#include "base/async/sync.hpp"
#include "protocol/json_reader.hpp"
#include "protocol/rpc_error.hpp"

namespace lockstep::extensions {

/// JSON-RPC with a program that may hang, flood, babble or die, over any transport. Unlike
/// `protocol::Peer`, which serves a client through every fault, it gives up on one that misbehaves.
/// Await `close` before destroying it.
class Link {
 public:
  static constexpr size_t maxMessageBytes = size_t{16} << 20;

  /// Who hears what the program sends unasked.
  class Owner {
   public:
    Owner() = default;
    Owner(const Owner&) = delete;
    Owner& operator=(const Owner&) = delete;
    virtual ~Owner() = default;

    /// What it throws becomes the error response.
    virtual Task<Json> onRequest(const std::string& method, const JsonReader& params) = 0;
    virtual void onNotification(const std::string& method, const JsonReader& params) = 0;
  };

  struct Manners {
    std::string cancelMethod;
    std::string cancelIdMember;
    /// How many messages that are not JSON-RPC it may send between two answers.
    size_t toleratedGarbage = 0;
  };

  Link(Owner& owner, Manners manners) : owner_(owner), manners_(std::move(manners)) {}
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  /// Throws `RpcError` for an error response. If the link ends first, it throws a `Failure` whose
  /// message follows the program's name. If stopped, it tells the program and throws `Cancelled`.
  Task<Json> request(std::string method, Json params, std::stop_token stop);
  /// Ends once the transport has taken it.
  Task<> notify(std::string method, Json params, std::stop_token stop);
  /// Sends a notification without waiting, or hearing of a failure.
  void post(std::string_view method, Json params);

  /// Breaks it off. `reason` follows the program's name, as in "exited with code 1.".
  void end(const std::string& reason);
  bool ended() const { return ending_.stop_requested(); }
  /// Sentences that may explain why it does not answer, each after a space.
  virtual std::string diagnostics() const;

  /// Takes leave of the program if it is still there, and waits for all of the link's tasks.
  Task<> close();

 protected:
  virtual Task<> send(const Json& message, std::stop_token stop) = 0;
  virtual Task<> takeLeave() = 0;
  virtual void onEnd() {}
  /// Called last, when no task is left.
  virtual Task<> release() = 0;

  /// Handles one message, or a batch.
  Task<> receive(std::string text);
  /// Ends the link if the program sends more than any honest one would.
  void countTraffic(size_t messages, size_t bytes);
  bool awaits(const Json& id) const;
  std::stop_token endToken() const { return ending_.get_token(); }
  void spawn(Task<> task) { tasks_.spawn(std::move(task)); }

 private:
  bool dispatch(Json message);
  void noteGarbage(std::string_view text);
  Task<> answer(Json request);
  Task<> sendQuietly(Json message);

  Owner& owner_;
  Manners manners_;
  std::map<int64_t, async::Deferred<Json>*> awaited_;
  int64_t lastId_ = 0;
  size_t quietSends_ = 0;

  size_t garbageCount_ = 0;
  std::string garbage_;
  std::chrono::steady_clock::time_point windowStart_;
  size_t windowMessages_ = 0;
  size_t windowBytes_ = 0;

  std::string endReason_;
  std::stop_source ending_;
  async::TaskGroup tasks_;
};

}  // namespace lockstep::extensions
