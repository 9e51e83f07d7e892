#include "sandbox/process.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <string_view>

#include "base/failure.hpp"
#include "sandbox/spawn.hpp"

#ifndef __GLIBC__
extern "C" char** environ;
#endif

namespace lockstep::sandbox {

Environment currentEnvironment() {
  Environment variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals == 0 || equals == std::string_view::npos) continue;
    variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

Exit Exit::fromWaitStatus(int status) {
  if (WIFSIGNALED(status)) return {signalExitBase + WTERMSIG(status), WTERMSIG(status)};
  return {WEXITSTATUS(status), std::nullopt};
}

void throwSpawnError(const char* program, int error) {
  if (error == E2BIG) {
    throw Failure(Fault::tooLarge,
                  "The command is longer than the system allows. Put it in a script and run that.");
  }
  throwSystemError(std::string("Cannot start ") + program, error);
}

}  // namespace lockstep::sandbox
