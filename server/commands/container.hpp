#pragma once

#include <memory>

#include "sandbox/backend.hpp"
#include "server/commands/status.hpp"
#include "server/config/settings.hpp"
#include "server/events/permissions.hpp"

namespace lockstep::commands {

std::unique_ptr<sandbox::Backend> makeContainerBackend(const config::DockerSettings& settings,
                                                       const sandbox::Host& host);

/// Whether a session's commands share one container, whose mounts and network are fixed.
bool usesContainer(const Status& status);

/// Throws `unsupported` for what one command cannot be given in a container that others share.
void requireContainerCanGrant(const Status& status, const events::Permissions& permissions);

}  // namespace lockstep::commands
