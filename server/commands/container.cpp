#include "server/commands/container.hpp"

#include <fmt/format.h>

#include "base/failure.hpp"
#include "sandbox/docker/docker.hpp"

namespace lockstep::commands {

std::unique_ptr<sandbox::Backend> makeContainerBackend(const config::DockerSettings& settings,
                                                       const sandbox::Host& host) {
  return sandbox::docker::makeBackend(host, {.command = settings.command,
                                             .image = settings.image,
                                             .setupCommands = settings.setupCommands,
                                             .workDir = settings.workDir,
                                             .environment = settings.env,
                                             .memoryMb = settings.memoryMb,
                                             .cpus = settings.cpus,
                                             .runtime = settings.runtime,
                                             .publishPorts = settings.publishPorts});
}

bool usesContainer(const Status& status) { return status.backend == "docker"; }

void requireContainerCanGrant(const Status& status, const events::Permissions& permissions) {
  if (!usesContainer(status)) return;
  const auto refuse = [](std::string_view permission, std::string_view instead) {
    throw Failure(Fault::unsupported,
                  fmt::format("A running container cannot give `{}` to one command. Do without it, "
                              "or ask the user to {}.",
                              permission, instead));
  };
  if (permissions.git) refuse("git", "run the git command");
  if (!permissions.write.empty()) refuse("write", "add the path to sandbox.write");
  if (!permissions.read.empty()) refuse("read", "add the path to sandbox.read");
  if (permissions.hostNetwork) refuse("network: true", "set sandbox.network");
}

}  // namespace lockstep::commands
