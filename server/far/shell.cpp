#include "server/far/shell.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/digest.hpp"
#include "base/text.hpp"
#include "sandbox/host.hpp"
#include "sandbox/outside.hpp"

namespace lockstep::far {
namespace {

constexpr size_t longestBanner = size_t{64} << 10;
constexpr size_t quotedBytes = 400;

bool soundsRefused(std::string_view errors) {
  constexpr std::array<std::string_view, 6> refusals = {"*permission denied (*",
                                                        "*host key verification failed*",
                                                        "*too many authentication*",
                                                        "*(unauthorized)*",
                                                        "*(forbidden)*",
                                                        "*must be logged in*"};
  return matchesAny(refusals, asciiLower(errors));
}

/// The end of a text from the far side, on one line.
std::string quotedEnd(std::string_view text) {
  std::string line(trim(utf8Suffix(trim(text), quotedBytes)));
  std::erase(line, '\r');
  std::ranges::replace(line, '\n', ' ');
  return printable(line);
}

}  // namespace

Shell::Shell(Home& home, const Route& route) : home_(home), route_(route), mark_(randomHex(8)) {
  sandbox::Command command{.argv = route.command,
                           .environment = home.environment(),
                           .pipeInput = true,
                           .output = sandbox::Output::separate};
  const std::optional<Path> program =
      sandbox::findHostProgram(command.argv.at(0), home.untrusted());
  if (!program) {
    throw Failure(Fault::notFound,
                  fmt::format("Cannot run {}: there is no {} on this machine's PATH (one inside "
                              "the workspace does not count). Install it, or give its full path.",
                              route.label(), printable(command.argv.front())));
  }
  command.argv.front() = *program;
  command.argv.emplace_back("sh");
  std::error_code removed;
  if (Path here = std::filesystem::current_path(removed); !removed) command.cwd = std::move(here);
  process_ = sandbox::startOutsideOnHost(std::move(command));
  reading_.spawn(keepErrors());
}

Task<> Shell::keepErrors() {
  std::array<char, 4096> buffer{};
  try {
    while (const size_t count = co_await streams().errors->readSome(buffer, closing_.get_token())) {
      errors_.append(buffer.data(), count);
      if (errors_.size() > 2 * buffer.size()) errors_.erase(0, buffer.size());
    }
  } catch (const Failure&) {
    // ssh's master process may hold the pipe open for ever, so take only what is in it now.
    const ssize_t count = ::read(streams().errors->fd(), buffer.data(), buffer.size());
    if (count > 0) errors_.append(buffer.data(), static_cast<size_t>(count));
  }
}

Task<> Shell::logIn(std::stop_token stop) {
  // The mark is put together there, so that an echo of this line is not taken for an answer.
  const std::string answer =
      co_await ask(fmt::format(R"(say() {{ printf '\n%s:%s\n' {} "$*"; }}; )"
                               "if [ -t 0 ] || [ -t 1 ]; then say terminal; else say ready; fi",
                               mark_),
                   stop);
  if (answer != "ready") {
    throw Failure(Fault::invalidArguments,
                  fmt::format("{} makes a terminal, which would garble the messages. Leave out "
                              "`-t`, or give ssh `-T`.",
                              route_.label()));
  }
  loggedIn_ = true;
  skipped_ = quotedEnd(skipped_);
}

Task<std::string> Shell::ask(std::string script, std::stop_token stop) {
  script += '\n';
  co_return co_await feed(script, stop);
}

Task<std::string> Shell::feed(std::string_view bytes, std::stop_token stop) {
  co_await send(bytes, stop);
  co_return co_await lineStarting(mark_ + ":", stop);
}

Task<> Shell::handOver(std::string script, std::string line, std::stop_token stop) {
  script += '\n';
  co_await send(script, stop);
  co_await lineStarting(std::move(line), stop);
}

Task<> Shell::send(std::string_view bytes, std::stop_token stop) {
  constexpr size_t pieceBytes = size_t{64} << 10;
  async::Deadline deadline(stop);
  try {
    for (size_t at = 0; at < bytes.size(); at += pieceBytes) {
      deadline.restart(2 * route_.timeout);
      co_await streams().input->writeAll(bytes.substr(at, pieceBytes), deadline.token());
    }
    co_return;
  } catch (const Failure&) {
    async::throwIfCancelled(stop);
  }
  // If the command has ended, what it printed says why.
  if (deadline.expired()) co_await fail(true);
}

/// A byte at a time, since what follows the last line is the link's.
Task<std::optional<std::string>> Shell::readLine(std::stop_token stop) {
  std::string line;
  std::array<char, 1> byte{};
  try {
    while (line.size() <= longestBanner) {
      if (co_await streams().output->readSome(byte, stop) == 0) break;
      if (byte[0] != '\n') {
        line += byte[0];
        continue;
      }
      if (line.ends_with('\r')) line.pop_back();
      co_return line;
    }
  } catch (const Cancelled&) {
    line += ' ';  // A question has no end of line.
  }
  if (!loggedIn_) skipped_ += line;
  co_return std::nullopt;
}

Task<std::string> Shell::lineStarting(std::string start, std::stop_token stop) {
  const async::Deadline deadline(stop, 2 * route_.timeout);
  for (size_t bytes = 0; bytes <= longestBanner;) {
    const std::optional<std::string> line = co_await readLine(deadline.token());
    if (!line) break;
    if (line->starts_with(start)) co_return line->substr(start.size());
    bytes += line->size() + 1;
    if (!loggedIn_) skipped_.append(*line).append("\n");
  }
  async::throwIfCancelled(stop);
  co_await fail(deadline.expired());
  co_return std::string();
}

/// Always throws.
Task<> Shell::fail(bool timedOut) {
  co_await close(std::chrono::seconds(timedOut ? 0 : 2));
  const std::string label = route_.label();
  if (!loggedIn_ && soundsRefused(errors_)) {
    throw Failure(Fault::denied,
                  fmt::format("The login was refused. {} Run that command in a terminal to see "
                              "why. It must work without asking anything, as with an ssh agent.",
                              ending()));
  }
  if (!loggedIn_ && !trim(skipped_).empty()) {
    throw Failure(Fault::denied,
                  fmt::format("{} printed a login banner and then started no shell: \"{}\". Log in "
                              "from a terminal to deal with it, and have the shell's start-up "
                              "files ask nothing when there is no terminal.",
                              label, home_.redacted(quotedEnd(skipped_))));
  }
  const std::string what =
      timedOut ? fmt::format("No answer came for {} s. {}", 2 * route_.timeout.count(), ending())
               : ending();
  if (loggedIn_) throw Failure(Fault::ioError, "Lockstep could not be started there. " + what);
  throw Failure(Fault::ioError,
                fmt::format("Cannot connect. {} Check that the command, followed by `sh`, gives a "
                            "shell that reads its input (kubectl and docker need `-i`).",
                            what));
}

Task<> Shell::close(async::Duration patience) {
  if (closing_.stop_requested()) co_return;
  streams().input.reset();
  const std::stop_token never;
  const async::Deadline deadline(never, patience);
  try {
    exit_ = co_await process_->wait(deadline.token());
  } catch (const Cancelled&) {
    process_->signal(SIGKILL);
  }
  closing_.request_stop();
  co_await reading_.join();
}

std::string Shell::ending() const {
  const std::string how = exit_ ? fmt::format("ended with code {}", exit_->code) : "was stopped";
  const std::string said = quotedEnd(home_.redacted(errors_));
  if (said.empty()) return fmt::format("{} {}.", route_.label(), how);
  return fmt::format("{} {}: \"{}\".", route_.label(), how, said);
}

}  // namespace lockstep::far
