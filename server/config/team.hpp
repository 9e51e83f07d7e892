#pragma once

#include <string>
#include <string_view>

#include "server/config/settings.hpp"

/// Checks the choices that are made while a server runs against the team policy.
namespace lockstep::config {

/// The mode itself if it is allowed, else the next tighter one that is. `plan` always is.
Mode capMode(const TeamPolicy& team, Mode mode);

/// Whether the policy allows all that "host", "host:port" or "*.example.com" stands for.
bool allowsHost(const TeamPolicy& team, std::string_view host);

/// `place` is a whole `via` command, or "kubernetes:CONTEXT/NAMESPACE".
bool allowsTarget(const TeamPolicy& team, std::string_view place);

/// Each of these throws `denied`, naming the policy and what it allows.
void requireMode(const TeamPolicy& team, Mode mode);
void requireVia(const TeamPolicy& team, std::string_view command);
void requireUrl(const TeamPolicy& team, std::string_view url);
/// `presetUrl` is where the preset of that name lives, or empty if there is none.
void requireProvider(const TeamPolicy& team, const std::string& name, std::string_view baseUrl,
                     std::string_view presetUrl);

/// "The team policy in FILE `forbids`."
std::string teamRefusal(const TeamPolicy& team, std::string_view forbids);

}  // namespace lockstep::config
