#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep::http {

/// Valid only during the call that delivers it.
struct SseEvent {
  /// Empty if the event has no `event:` line.
  std::string_view type;
  std::string_view data;
};

/// Parses server-sent events, as the HTML standard defines them, from bytes split anywhere.
class SseParser {
 public:
  using Handler = std::function<void(const SseEvent&)>;
  static constexpr size_t maxEventBytes = size_t{32} << 20;

  /// Throws `tooLarge` if an event outgrows the limit, and whatever the handler throws.
  void feed(std::string_view bytes, const Handler& handler);
  /// Delivers a last event that lacks only its blank line. The standard drops it, but servers
  /// send it so.
  void finish(const Handler& handler);

  const std::string& lastEventId() const { return lastEventId_; }
  /// How long the server last asked its client to wait before reconnecting.
  std::optional<std::chrono::milliseconds> retry() const { return retry_; }

 private:
  void takeLine(std::string_view line, const Handler& handler);
  void requireRoom(size_t more) const;

  std::string partialLine_;
  std::string type_;
  std::string data_;
  std::string lastEventId_;
  std::optional<std::chrono::milliseconds> retry_;
  bool atStart_ = true;
  bool afterCarriageReturn_ = false;
};

}  // namespace lockstep::http
