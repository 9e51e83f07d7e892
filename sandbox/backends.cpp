#include "sandbox/backends.hpp"

#include "base/failure.hpp"

namespace lockstep::sandbox {

std::vector<std::string> automaticBackends() {
#ifndef LOCKSTEP_PORTABLE
  return {"bubblewrap", "landlock"};
#else
  return {"seatbelt"};
#endif
}

std::unique_ptr<Backend> makeLocalBackend(const std::string& name, Host host) {
#ifndef LOCKSTEP_PORTABLE
  if (name == "bubblewrap") return makeBubblewrap(host);
  if (name == "landlock") return makeLandlock(std::move(host));
#else
  if (name == "seatbelt") return makeSeatbelt(std::move(host));
#endif
  if (name == "none") return makeUnconfined(host);
  throw Failure(Fault::sandboxUnavailable, "This system has no such backend.");
}

}  // namespace lockstep::sandbox
