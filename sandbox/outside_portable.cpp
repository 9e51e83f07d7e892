#include "sandbox/host.hpp"
#include "sandbox/outside.hpp"

namespace lockstep::sandbox {

int runOutsideHelper() { return 1; }
void leaveHelperOutside() {}

std::unique_ptr<Process> startOutsideOnHost(Command command) {
  command.pipeInput = true;
  command.output = Output::separate;
  return startOnHost(command);
}

}  // namespace lockstep::sandbox
