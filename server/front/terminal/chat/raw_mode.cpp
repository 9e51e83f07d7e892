#include "server/front/terminal/chat/raw_mode.hpp"

#include <termios.h>
#include <unistd.h>

#include <cerrno>
#include <string_view>

#include "base/failure.hpp"

namespace lockstep::terminal {
namespace {

// A signal handler can reach only globals.
termios originalMode;
pid_t modeOwner = 0;

void sendMode(std::string_view codes) {
  // A terminal that has hung up needs no more.
  [[maybe_unused]] const ssize_t written = ::write(STDOUT_FILENO, codes.data(), codes.size());
}

void restoreMode() {
  sendMode("\x1b[?2004l\x1b[?7h\x1b[?25h");
  ::tcsetattr(STDIN_FILENO, TCSANOW, &originalMode);
}

void restoreAndDie(int signal) {
  // A child has this handler too, until it starts its program.
  if (::getpid() == modeOwner) {
    sendMode("\x1b[0m\r\n\x1b[J");
    restoreMode();
  }
  ::raise(signal);
}

}  // namespace

RawMode::RawMode() {
  // This stops a job in the background until `fg`. Before that, the mode is the shell's own.
  while (::tcdrain(STDIN_FILENO) != 0 && errno == EINTR) continue;
  if (::tcgetattr(STDIN_FILENO, &originalMode) != 0) throwSystemError("Cannot use the terminal");
  modeOwner = ::getpid();
  struct sigaction action{};
  action.sa_handler = restoreAndDie;
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  for (const int signal :
       {SIGSEGV, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU}) {
    struct sigaction before{};
    ::sigaction(signal, nullptr, &before);
    // A sanitizer's handler stays.
    if (before.sa_handler != SIG_DFL) continue;
    ::sigaction(signal, &action, nullptr);
    replaced_.emplace_back(signal, before);
  }
  reapply();
}

RawMode::~RawMode() {
  restoreMode();
  for (const auto& [signal, before] : replaced_) ::sigaction(signal, &before, nullptr);
}

void RawMode::reapply() {
  termios raw = originalMode;
  raw.c_iflag &= ~static_cast<tcflag_t>(ICRNL | INLCR | IGNCR | IXON | ISTRIP);
  raw.c_lflag &= ~static_cast<tcflag_t>(ECHO | ICANON | ISIG | IEXTEN);
  raw.c_cc[VMIN] = 1;
  raw.c_cc[VTIME] = 0;
  ::tcsetattr(STDIN_FILENO, TCSANOW, &raw);
  sendMode("\x1b[?2004h");
}

void suspendJob() {
  struct sigaction stop{};
  struct sigaction before{};
  stop.sa_handler = SIG_DFL;
  ::sigaction(SIGTSTP, &stop, &before);
  ::kill(0, SIGTSTP);
  ::sigaction(SIGTSTP, &before, nullptr);
}

}  // namespace lockstep::terminal
