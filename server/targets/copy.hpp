#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "protocol/peer.hpp"
#include "server/far/connection.hpp"
#include "server/targets/pod.hpp"

namespace lockstep::targets {

/// Home's end of one throwaway copy on a target: its pod, if any, and the connection to its worker.
class Copy {
 public:
  /// A line of the log or a delta, as the worker sent it.
  struct Item {
    bool isLine = false;
    Json params;
  };

  Copy(far::Home& home, Target target) : home_(home), target_(std::move(target)) {}

  const Target& target() const { return target_; }
  async::Duration age() const { return std::chrono::steady_clock::now() - startedAt_; }

  /// Await `end` even if this throws. A pod is offered no copy of Lockstep, since its image has to
  /// have it.
  Task<> connect(Pod::Progress tell, far::OfferCopy offerCopy, std::stop_token stop);
  bool connected() const { return peer_ && !peer_->closed(); }
  /// Throws what the worker threw, or `ioError` once it is not `connected`.
  Task<Json> ask(std::string method, Json params, std::stop_token stop = {});
  void tell(std::string_view method, Json params) { peer_->notify(method, std::move(params)); }
  Task<> drained(std::stop_token stop) { return peer_->drained(std::move(stop)); }

  /// Sends the settings again, and starts the count of what the worker may send.
  void beginTurn();
  /// What has arrived, oldest first. `arrived` is notified of each.
  std::deque<Item> items;
  async::Condition arrived;

  /// Hangs up. `end` then gives this reason.
  void drop(std::string reason);
  /// Removes the copy. If it was lost first, returns why. Never throws.
  Task<std::string> end();

 private:
  void receive(bool isLine, const Json& params);
  void count(const Json& received);
  Task<> serve();

  far::Home& home_;
  Target target_;
  std::chrono::steady_clock::time_point startedAt_ = std::chrono::steady_clock::now();
  std::optional<Pod> pod_;
  std::unique_ptr<far::Connection> connection_;
  std::optional<protocol::Peer> peer_;
  async::TaskGroup serving_;
  async::Timer deadline_;
  size_t receivedBytes_ = 0;
  std::string droppedFor_;
};

}  // namespace lockstep::targets
