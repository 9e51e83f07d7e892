#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sandbox/network/address.hpp"

namespace lockstep::sandbox {

/// A host and a port, in one spelling: lower case, no final dot, an address as it is printed.
struct Endpoint {
  /// In a pattern it may start with "*.".
  std::string host;
  /// 0 if none was given.
  uint16_t port = 0;

  /// "host", "host:port" or "[::1]:port".
  static std::optional<Endpoint> parse(std::string_view text);
  /// Also "*.example.com".
  static std::optional<Endpoint> parsePattern(std::string_view text);

  std::string toString() const;
  /// Whether this pattern stands for all that `other` does. With no port it stands for every port,
  /// and "*.example.com" stands for every name below that one, but not for it.
  bool covers(const Endpoint& other) const;

  bool operator==(const Endpoint&) const = default;
};

/// The hosts that a command may reach.
class HostList {
 public:
  /// Throws `invalidArguments` for what is not a pattern.
  explicit HostList(std::span<const std::string> patterns);

  bool empty() const { return patterns_.empty(); }
  bool allows(const Endpoint& endpoint) const;
  /// For where an allowed name has led: a public address, or one that is itself listed.
  bool allowsAddress(const IpAddress& address, uint16_t port) const;
  /// Whether the host is listed, with any port.
  bool mentions(std::string_view host) const;

 private:
  std::vector<Endpoint> patterns_;
};

}  // namespace lockstep::sandbox
