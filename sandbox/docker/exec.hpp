#pragma once

#include <memory>

#include "sandbox/docker/container.hpp"
#include "sandbox/docker/translation.hpp"

namespace lockstep::sandbox::docker {

struct Exec {
  /// In the container's own paths. Its variables are added to the image's.
  Command command;
  /// For what it prints.
  Translation outward;
  bool asRoot = false;
};

/// Keeps the promises of `Box::launch`.
Task<std::unique_ptr<Process>> execIn(std::shared_ptr<Container> container, Exec exec,
                                      std::stop_token stop);

}  // namespace lockstep::sandbox::docker
