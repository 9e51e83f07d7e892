#pragma once

#include "server/extensions/mcp/oauth/wire.hpp"
#include "server/extensions/services.hpp"

namespace lockstep::extensions::oauth {

/// Supplies one server's access token, and renews it. The stored login is read for each request, so
/// signing in or out needs no restart. Await `close` before destroying it.
class Bearer {
 public:
  Bearer(const Services& services, const std::string& url);

  /// Empty if the user has not signed in.
  Task<std::string> token(std::stop_token stop);
  /// A token in place of one that is no good. The same one if there is no other.
  Task<std::string> replace(std::string stale, std::stop_token stop);
  /// Why the latest renewal failed, after a space.
  const std::string& diagnostics() const { return diagnostics_; }

  Task<> close();

 private:
  /// Also has its secrets redacted.
  std::optional<Login> read();
  Task<> renew(std::string stale);
  Task<> renewStored(const std::string& stale, std::stop_token stop);

  LoginFile file_;
  Endpoints endpoints_;
  secrets::Redactor& redactor_;
  std::string diagnostics_;
  /// Set while a renewal runs. No caller can cancel that: the old refresh token may be spent by
  /// then, and the new one would be lost.
  async::Deadline* renewal_ = nullptr;
  async::Condition renewed_;
  async::TaskGroup tasks_;
};

}  // namespace lockstep::extensions::oauth
