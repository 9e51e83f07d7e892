#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep::sandbox {

/// An IPv6 address, or an IPv4 one in its mapped form, so that each has one value.
struct IpAddress {
  std::array<uint8_t, 16> bytes{};

  /// Only the standard spellings, without brackets.
  static std::optional<IpAddress> parse(std::string_view text);
  static IpAddress fromV4(const void* fourBytes);

  bool isV4() const;
  /// False for loopback, private, link-local and all other ranges that are not the Internet's, and
  /// for IPv6 addresses that lead to such an IPv4 one.
  bool isPublic() const;
  std::string toString() const;

  bool operator==(const IpAddress&) const = default;
};

}  // namespace lockstep::sandbox
