#include "sandbox/backend.hpp"

#include "base/failure.hpp"

namespace lockstep::sandbox {

Task<> Box::prepareNetwork(const Policy& /*policy*/, const Command& /*command*/,
                           std::stop_token /*stop*/) {
  co_return;
}

Task<Fd> Box::openSocket(int /*family*/, std::stop_token /*stop*/) {
  throw Failure(Fault::unsupported, "This sandbox backend has no private network.");
  co_return Fd();
}

Task<> Box::close() { co_return; }

}  // namespace lockstep::sandbox
