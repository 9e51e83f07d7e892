#include "server/front/standard_streams.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/failure.hpp"
#include "base/files.hpp"

namespace lockstep::front {

ProtocolStreams ProtocolStreams::take() {
  ProtocolStreams streams{Fd::duplicate(STDIN_FILENO), Fd::duplicate(STDOUT_FILENO)};
  if (::dup2(openFile("/dev/null", O_RDONLY).get(), STDIN_FILENO) < 0 ||
      ::dup2(STDERR_FILENO, STDOUT_FILENO) < 0) {
    throwSystemError("Cannot set the standard streams aside");
  }
  return streams;
}

}  // namespace lockstep::front
