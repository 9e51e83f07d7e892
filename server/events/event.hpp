#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "protocol/json.hpp"

namespace lockstep::events {

/// The `format` of `session.started`: the version of the log's lines and events.
inline constexpr int64_t logFormat = 1;

struct Event {
  int64_t seq = 0;
  /// UTC, as RFC 3339 with milliseconds.
  std::string time;
  std::string type;
  /// Empty outside a turn.
  std::string turnId;
  Json data;

  /// The bytes that are hashed and logged.
  std::string encode() const;
  /// Throws `invalidArguments` if the text is not JSON.
  static Event decode(std::string_view text);
};

std::string formatTime(std::chrono::system_clock::time_point time);

}  // namespace lockstep::events
