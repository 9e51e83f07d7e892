#pragma once

#include <optional>
#include <string_view>

#include "server/events/messages.hpp"
#include "server/journal/log.hpp"

namespace lockstep::session {

/// A file in the session's folder that holds the reply that is streaming, so that what the user has
/// read outlives a server that is killed. It is not synced, and a write that fails is given up.
class UnfinishedReply {
 public:
  explicit UnfinishedReply(const Path& sessionFolder) : path_(sessionFolder / "unfinished-reply") {}

  /// `lastSeq` is the log's.
  void append(std::string_view text, int64_t lastSeq);
  /// The reply has been logged, or is void.
  void end();
  /// What an earlier server left, unless the log has it. The file is removed.
  std::optional<events::ModelMessage> takeLeftOver(const journal::Log& log) const;

 private:
  Path path_;
  Fd file_;
  bool begun_ = false;
};

}  // namespace lockstep::session
