#pragma once

#include <cstdlib>
#include <system_error>
#include <vector>

#include "base/files.hpp"

namespace lockstep::front {

/// The current folder's real path, and then the shell's name for it, unless `PWD` is out of date.
inline std::vector<Path> namesOfRoot(const Path& root) {
  const char* variable = std::getenv("PWD");
  const Path name = variable != nullptr ? variable : "";
  std::error_code error;
  if (!name.is_absolute() || std::filesystem::canonical(name, error) != root) return {root};
  return {root, name};
}

}  // namespace lockstep::front
