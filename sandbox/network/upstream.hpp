#pragma once

#include <optional>
#include <string>

#include "sandbox/network/hosts.hpp"
#include "sandbox/process.hpp"

namespace lockstep::sandbox {

/// The proxy that the user's own programs go through.
struct Upstream {
  Endpoint endpoint;
  /// A whole `Proxy-Authorization` line, or empty.
  std::string authorization;

  /// By the usual variables and `NO_PROXY`; a tunnel counts as HTTPS. Throws `unsupported` if it is
  /// not an http:// proxy, rather than go around it.
  static std::optional<Upstream> find(const Environment& user, const Endpoint& target, bool tunnel);
};

}  // namespace lockstep::sandbox
