#pragma once

#include <cstdint>

#include "base/files.hpp"

namespace lockstep::index {

/// A file or folder that is hidden from commands.
struct SensitivePath {
  /// Absolute and real: a link with a sensitive name stands for its target in the workspace.
  Path path;
  bool folder = false;
  uint64_t inode = 0;
};

}  // namespace lockstep::index
