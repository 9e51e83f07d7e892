#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "server/events/codec.hpp"

namespace lockstep::events {

/// The `format` of `session.started`: the version of the log's lines and events.
inline constexpr int64_t logFormat = 1;

/// An event's type and data, before the log gives it a place. Any event's struct converts to one.
struct Payload {
  template <typename T>
    requires requires { T::type; }
  Payload(T event) : type(T::type), data(events::encode(std::move(event))) {}

  std::string_view type;
  Json data;
};

template <typename... Ts>
std::vector<std::string> typesOf() {
  return {std::string(Ts::type)...};
}

/// One entry of a session's log. Read its data through `as`.
struct Event {
  int64_t seq = 0;
  /// UTC, as RFC 3339 with milliseconds.
  std::string time;
  std::string type;
  /// Empty outside a turn.
  std::string turnId;
  Json data;

  template <typename T>
  bool is() const {
    return type == T::type;
  }
  /// Nothing if it is of another type.
  template <typename T>
  std::optional<T> as() const {
    if (!is<T>()) return std::nullopt;
    return events::decode<T>(data);
  }

  /// The bytes that are hashed and logged.
  std::string encode() const;
  /// Throws `invalidArguments` if the text is not JSON.
  static Event decode(std::string_view text);
  static Event fromJson(Json value);
  Json toJson() &&;
};

std::string formatTime(std::chrono::system_clock::time_point time);

}  // namespace lockstep::events
