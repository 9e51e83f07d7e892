#pragma once

#include <memory>
#include <string_view>

#include "sandbox/process.hpp"

/// A draft's process lives in namespaces of its own, where root's files seem to be nobody's and the
/// workspace is the draft's. ssh refuses its own configuration there, and a kubeconfig in the
/// workspace would be one that the agent can write. So a helper that stays outside starts those.
namespace lockstep::sandbox {

/// Makes this program the helper.
inline constexpr std::string_view outsideOption = "--outside";
int runOutsideHelper();

/// Call it before entering the namespaces. The helper ends with this process.
void leaveHelperOutside();

/// As `startOnHost`, by way of the helper if there is one. All three streams are pipes.
std::unique_ptr<Process> startOutsideOnHost(Command command);

}  // namespace lockstep::sandbox
