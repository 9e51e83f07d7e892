#pragma once

#include <optional>
#include <string>

#include "server/api/host.hpp"

/// ACP's authentication, which for Lockstep means having a model and its key.
namespace lockstep::acp {

/// The method that `authenticate` takes. It only checks that the user has logged in.
inline constexpr const char* checkLoginMethod = "check-login";

/// Whether the client can run `lockstep acp --login` in a terminal.
bool runsLogin(const Json& clientCapabilities);
Json authMethodsFor(const Json& clientCapabilities);

/// Throws ACP's "authentication required", with the cause and the fix, unless the model can be
/// used. Broken settings are left for a prompt to report: logging in would not mend them.
void requireLogin(api::Host& host, const std::optional<std::string>& model);

}  // namespace lockstep::acp
