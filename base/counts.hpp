#pragma once

#include <string>

namespace lockstep {

/// "1 file", "2 files".
inline std::string countOfFiles(size_t count) {
  return std::to_string(count) + (count == 1 ? " file" : " files");
}

}  // namespace lockstep
