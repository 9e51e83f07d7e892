#include "base/failure.hpp"
#include "sandbox/docker/network.hpp"

// Off Linux, containers run in a virtual machine.
namespace lockstep::sandbox::docker {

std::vector<Fd> openNetworkOf(const std::string& /*process*/, const std::string& /*identity*/) {
  return {};
}

Fd openSocketOn(const std::vector<int>& /*namespaces*/, int /*family*/) {
  throw Failure(Fault::unsupported, "A container's network cannot be joined on this system.");
}

}  // namespace lockstep::sandbox::docker
