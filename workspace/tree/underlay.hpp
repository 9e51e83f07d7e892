#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/files.hpp"

namespace lockstep::tree {

/// The folder beneath a root that is an overlay. What others change there shows through the
/// overlay, but sends its watchers no notice.
struct Underlay {
  Path root;
  Path beneath;
  /// Makes the overlay show these changed paths as it will from now on. Safe on any thread.
  std::function<void(const std::vector<std::string>&)> settle;
  /// Grows whenever a folder of the overlay may have become another, which ends its watch silently.
  std::function<uint64_t()> generation;
};

}  // namespace lockstep::tree
