#include "server/commands/signals.hpp"

#include <array>
#include <csignal>
#include <utility>

#include "base/text.hpp"

namespace lockstep::commands {
namespace {

constexpr auto namedSignals = std::to_array<std::pair<int, std::string_view>>(
    {{SIGHUP, "SIGHUP"},   {SIGINT, "SIGINT"},   {SIGQUIT, "SIGQUIT"}, {SIGILL, "SIGILL"},
     {SIGTRAP, "SIGTRAP"}, {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},
     {SIGKILL, "SIGKILL"}, {SIGUSR1, "SIGUSR1"}, {SIGSEGV, "SIGSEGV"}, {SIGUSR2, "SIGUSR2"},
     {SIGPIPE, "SIGPIPE"}, {SIGALRM, "SIGALRM"}, {SIGTERM, "SIGTERM"}, {SIGCONT, "SIGCONT"},
     {SIGSTOP, "SIGSTOP"}, {SIGXCPU, "SIGXCPU"}, {SIGXFSZ, "SIGXFSZ"}, {SIGSYS, "SIGSYS"}});

}  // namespace

std::string signalName(int number) {
  for (const auto& [known, name] : namedSignals) {
    if (known == number) return std::string(name);
  }
  return std::to_string(number);
}

int decodeSignal(const JsonReader& input) {
  const std::string given =
      input.json().isInteger() ? std::to_string(input.integer()) : asciiLower(input.text());
  for (const auto& [number, name] : namedSignals) {
    const std::string lower = asciiLower(name);
    if (given == lower || "sig" + given == lower || given == std::to_string(number)) return number;
  }
  input.reject("must be a signal such as \"SIGINT\", \"SIGTERM\" or \"SIGKILL\"");
}

}  // namespace lockstep::commands
