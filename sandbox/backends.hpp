#pragma once

#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "sandbox/backend.hpp"

/// The backends that need nothing but this machine.
namespace lockstep::sandbox {

/// Those that `auto` tries on this system, best first. It may be none at all.
std::vector<std::string> automaticBackends();

/// Throws `sandboxUnavailable` for one that this system cannot have.
std::unique_ptr<Backend> makeLocalBackend(const std::string& name, Host host);

/// Linux only.
std::unique_ptr<Backend> makeBubblewrap(const Host& host);
/// Linux only. `abiLimit` makes it act as it would on an older kernel.
std::unique_ptr<Backend> makeLandlock(Host host, int abiLimit = std::numeric_limits<int>::max());

std::unique_ptr<Backend> makeSeatbelt(Host host);
/// `none`, which confines nothing.
std::unique_ptr<Backend> makeUnconfined(const Host& host);

}  // namespace lockstep::sandbox
