#include "server/cli/login.hpp"

#include <fmt/format.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>

#include "base/async/stream.hpp"
#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "server/model/keyring.hpp"
#include "server/secrets/logins.hpp"

namespace lockstep::cli {

// It reads on the loop, so that Ctrl-C ends the wait and the terminal gets its echo back.
Task<std::string> readUnseenLine(std::string prompt) {
  termios original{};
  if (::tcgetattr(STDIN_FILENO, &original) != 0) throwSystemError("Cannot use the terminal");
  std::stop_source interrupted;
  const async::SignalWatch signals({SIGINT, SIGTERM, SIGQUIT},
                                   [&](int) { interrupted.request_stop(); });
  termios unseen = original;
  unseen.c_lflag &= ~static_cast<tcflag_t>(ECHO);
  if (::tcsetattr(STDIN_FILENO, TCSAFLUSH, &unseen) != 0)
    throwSystemError("Cannot hide the typing");
  const ScopeExit restore([&] {
    ::tcsetattr(STDIN_FILENO, TCSAFLUSH, &original);
    std::fputc('\n', stderr);
  });
  fmt::print(stderr, "{}", prompt);

  async::Stream terminal(Fd::duplicate(STDIN_FILENO));
  std::array<char, 1024> buffer{};
  std::string line;
  while (!line.ends_with('\n')) {
    const size_t count = co_await terminal.readSome(buffer, interrupted.get_token());
    if (count == 0) break;
    line.append(buffer.data(), count);
  }
  co_return line;
}

namespace {

std::string askForKey(const std::string& provider) {
  const std::string input = ::isatty(STDIN_FILENO) == 1
                                ? async::run(readUnseenLine(fmt::format(
                                      "Paste the key for {} (it will not show): ", provider)))
                                : readAll(STDIN_FILENO, "standard input");
  const std::string_view key =
      trim(std::string_view(input).substr(input.starts_with(utf8Bom) ? utf8Bom.size() : 0));
  if (!secrets::isWellFormedKey(key)) {
    throw Failure(Fault::invalidArguments,
                  "Nothing was stored: a key is one word of printable ASCII, of at most 16 KiB.");
  }
  return std::string(key);
}

}  // namespace

int runLogin(const Context& context, const std::string& provider, bool remove) {
  const Path& state = context.paths.state;
  if (remove) {
    const bool existed = secrets::changeLogin(state, provider, std::nullopt);
    fmt::print("{} key for {}.\n", existed ? "Removed the stored" : "There was no stored",
               printable(provider));
    return 0;
  }
  const model::Provider found = model::findProvider(context.settings, provider);
  secrets::changeLogin(state, provider, askForKey(provider));
  fmt::print("Stored the key for {} in {}.\n", provider, secrets::loginsFile(state).string());

  secrets::Redactor redactor;
  const model::Keyring::Source source =
      model::Keyring(context.paths, redactor, {}).sourceFor(found);
  if (source != model::Keyring::Source::login) {
    fmt::print("It will not be used while {} is set.\n", model::Keyring::describe(source, found));
  }
  return 0;
}

}  // namespace lockstep::cli
