#pragma once

#include <cstddef>

#include "base/files.hpp"

/// For a worker: a copy of this program that parses hostile bytes, so that a fault in the parser
/// can neither end the server nor use its rights.
namespace lockstep::sandbox {

/// What a child of this process executes to become one.
Path ownProgram();

/// From now on this process can only compute, take that much more memory, and use the descriptors
/// that it has. Load libraries first. Throws `sandboxUnavailable`.
void confineWorker(size_t memoryBytes);

}  // namespace lockstep::sandbox
