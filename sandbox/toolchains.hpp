#pragma once

#include <vector>

#include "sandbox/backend.hpp"

namespace lockstep::sandbox {

/// What must be readable for the programs on `PATH` to work.
struct Toolchains {
  std::vector<Path> folders;
  /// Where credentials would be among them. These need not exist.
  std::vector<Path> credentials;
  /// `PATH` in its own order, without the links that would dangle in the sandbox.
  std::string searchPath;
};

/// Never includes the home folder itself, nor anything that an untrusted folder's links lead to.
Toolchains findToolchains(const Environment& environment, const Host& host);

}  // namespace lockstep::sandbox
