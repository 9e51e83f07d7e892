#pragma once

#include "base/fd.hpp"

/// Linux only.
namespace lockstep::sandbox {

/// The kernel's Landlock ABI level, or 0 if it has none.
int landlockAbi();

/// A ruleset that only cuts off the host's abstract sockets, or none if the kernel cannot.
Fd abstractSocketRuleset();

}  // namespace lockstep::sandbox
