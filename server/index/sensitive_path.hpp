#pragma once

#include <cstdint>
#include <string>

#include "base/files.hpp"

namespace lockstep::index {

/// A file or folder that is hidden from commands.
struct SensitivePath {
  /// Absolute and real: a link with a sensitive name stands for its target in the workspace.
  Path path;
  bool folder = false;
  uint64_t inode = 0;
  /// What commands read in its place: for a file of settings, those that are not credentials.
  std::string standIn;
};

}  // namespace lockstep::index
