#pragma once

#include <sys/types.h>

#include <string_view>
#include <vector>

#include "base/fd.hpp"

/// Linux only.
namespace lockstep::sandbox {

/// A TCP socket made inside the namespaces, which are joined in order.
Fd openSocketIn(const std::vector<int>& namespaces, int family);

/// A sealed file in memory, or none if it must be executable and the system forbids that.
Fd memoryFile(const char* name, std::string_view bytes, bool executable);

}  // namespace lockstep::sandbox
