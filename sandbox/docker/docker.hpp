#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sandbox/backend.hpp"

/// The backend that keeps one container for each box, through the `docker` or `podman` command.
namespace lockstep::sandbox::docker {

struct Options {
  std::string command;
  std::string image;
  std::vector<std::string> setupCommands;
  /// Where the first root is in the container.
  Path workDir;
  Environment environment;
  int64_t memoryMb = 0;
  double cpus = 0;
  std::optional<std::string> runtime;
  std::vector<int> publishPorts;
};

std::unique_ptr<Backend> makeBackend(Host host, Options options);

}  // namespace lockstep::sandbox::docker
