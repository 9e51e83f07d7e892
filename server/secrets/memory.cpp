#include "server/secrets/memory.hpp"

#include <sys/resource.h>
#ifndef LOCKSTEP_PORTABLE
#include <sys/prctl.h>
#endif

#include "base/failure.hpp"

namespace lockstep::secrets {

void keepMemoryPrivate() {
  const rlimit none{};
  if (::setrlimit(RLIMIT_CORE, &none) != 0) throwSystemError("Cannot turn off core dumps");
#ifndef LOCKSTEP_PORTABLE
  if (::prctl(PR_SET_DUMPABLE, 0) != 0) throwSystemError("Cannot shut out debuggers");
#endif
}

}  // namespace lockstep::secrets
