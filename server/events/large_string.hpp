#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "protocol/json.hpp"

namespace lockstep::events {

/// Stands in a logged event for a string that is too long for the log's line, and is kept beside
/// it.
struct LargeString {
  static constexpr size_t longestInline = size_t{256} << 10;

  std::string digest;
  size_t size = 0;

  /// Nothing unless the value is such a reference.
  static std::optional<LargeString> in(const Json& value);
  /// A quick test of an encoded event, which may give a false yes.
  static bool mayBeIn(std::string_view encoded);
  Json toJson() const;
  /// What a reader sees if the string was not read back in.
  std::string placeholder() const;
};

/// Whether the value holds so much text that copying or scanning it belongs off the loop.
bool isLarge(const Json& value);

}  // namespace lockstep::events
