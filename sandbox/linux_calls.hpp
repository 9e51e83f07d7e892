#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/fd.hpp"

/// Linux only.
namespace lockstep::sandbox {

/// A TCP socket made inside the namespaces, which are joined in order.
Fd openSocketIn(const std::vector<int>& namespaces, int family);

/// A bind of `source`, or else an overlay file system with these options.
struct ExtraMount {
  std::string source;
  std::string target;
  std::string overlay;
  bool readOnly = false;
};

/// Mounts them inside the namespaces, and returns whether all worked. It blocks.
bool mountIn(const std::vector<int>& namespaces, const std::vector<ExtraMount>& mounts);

/// A sealed file in memory, or none if it must be executable and the system forbids that.
Fd memoryFile(const char* name, std::string_view bytes, bool executable);

}  // namespace lockstep::sandbox
