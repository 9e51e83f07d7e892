#pragma once

#include <string>
#include <vector>

#include "base/fd.hpp"

namespace lockstep::sandbox::docker {

/// The namespaces to join, in order, for a process's network; none if they cannot be joined.
/// `identity` is what the container says of its own: the namespace's name and the kernel's boot id.
/// It must agree, since the id of a process in a virtual machine means a different one here.
std::vector<Fd> openNetworkOf(const std::string& process, const std::string& identity);

/// A TCP socket there.
Fd openSocketOn(const std::vector<int>& namespaces, int family);

}  // namespace lockstep::sandbox::docker
