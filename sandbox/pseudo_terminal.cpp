#include "sandbox/pseudo_terminal.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <array>
#include <cstdlib>

#include "base/failure.hpp"
#include "base/files.hpp"

namespace lockstep::sandbox {

PseudoTerminal PseudoTerminal::open() {
  constexpr const char* cannot = "Cannot open a pseudo-terminal";
  PseudoTerminal terminal;
  terminal.output.reset(::posix_openpt(O_RDWR | O_NOCTTY));
  const int master = terminal.output.get();
  std::array<char, 128> name{};
  if (master < 0 || ::fcntl(master, F_SETFD, FD_CLOEXEC) != 0 || ::grantpt(master) != 0 ||
      ::unlockpt(master) != 0 || ::ptsname_r(master, name.data(), name.size()) != 0) {
    throwSystemError(cannot);
  }
  terminal.device = openFile(name.data(), O_RDWR | O_NOCTTY);
  terminal.input.reset(::fcntl(master, F_DUPFD_CLOEXEC, 0));
  const winsize size{rows, columns, 0, 0};
  if (!terminal.input || ::fcntl(master, F_SETFL, O_NONBLOCK) != 0 ||
      ::ioctl(terminal.device.get(), TIOCSWINSZ, &size) != 0) {
    throwSystemError(cannot);
  }
  return terminal;
}

}  // namespace lockstep::sandbox
