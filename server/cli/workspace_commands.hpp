#pragma once

#include "server/cli/context.hpp"

namespace lockstep::cli {

/// `lockstep sessions`: this folder's, the latest first.
int runSessions(const Context& context);

/// `lockstep trust`: shows the project's settings and trusts exactly those bytes. At a terminal it
/// asks first, unless `confirmed`.
int runTrust(const Context& context, bool confirmed, bool revoke);

}  // namespace lockstep::cli
