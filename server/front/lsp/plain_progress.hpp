#pragma once

#include <string>
#include <string_view>

#include "base/async/sync.hpp"
#include "protocol/peer.hpp"

namespace lockstep::lsp {

/// A session's turn as `$/progress`, or as a message where the editor shows none.
class PlainProgress {
 public:
  /// The tasks must have ended before this is destroyed.
  PlainProgress(protocol::Peer& peer, async::TaskGroup& tasks, bool shown, std::string title)
      : peer_(peer), tasks_(tasks), shown_(shown), title_(std::move(title)) {}

  void begin(const std::string& turnId);
  void report(std::string activity);
  void end(const std::string& message);
  bool hasToken(const Json& token) const { return token == token_; }

 private:
  Task<> announce(std::string token);
  void send(std::string_view kind, const std::string& message);

  protocol::Peer& peer_;
  async::TaskGroup& tasks_;
  bool shown_;
  std::string title_;
  std::string token_;
  bool begun_ = false;
  /// Kept for `begin`, since the turn does not wait for the editor to accept the token.
  std::string activity_;
};

}  // namespace lockstep::lsp
