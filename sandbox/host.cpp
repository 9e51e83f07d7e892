#include "sandbox/host.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "base/async/scope.hpp"
#include "base/async/sync.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "sandbox/child.hpp"

namespace lockstep::sandbox {
namespace {

bool isTrustedProgram(const Path& path, const UntrustedFolders& untrusted) {
  struct stat status{};
  return path.is_absolute() && ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
         ::access(path.c_str(), X_OK) == 0 && !untrusted.reach(path);
}

void keepStart(std::string& kept, std::string_view bytes) {
  constexpr size_t limit = size_t{1} << 20;
  kept.append(bytes.substr(0, limit - kept.size()));
}

/// Reads until the end, or until stopped and the pipe is empty.
Task<> collect(async::Stream& stream, std::string& kept, std::stop_token stop) {
  constexpr size_t pipeBytes = size_t{64} << 10;
  std::vector<char> buffer(pipeBytes);
  try {
    while (const size_t count = co_await stream.readSome(buffer, stop)) {
      keepStart(kept, {buffer.data(), count});
    }
  } catch (const Cancelled&) {
    // A descendant may hold the pipe open for ever, so take only what is in it now.
    const ssize_t count = ::read(stream.fd(), buffer.data(), buffer.size());
    if (count > 0) keepStart(kept, {buffer.data(), static_cast<size_t>(count)});
  }
}

}  // namespace

std::optional<Path> findHostProgram(std::string_view name, const UntrustedFolders& untrusted) {
  if (name.find('/') != std::string_view::npos) {
    return isTrustedProgram(name, untrusted) ? std::optional<Path>(name) : std::nullopt;
  }
  const std::string searchPath =
      environmentVariable("PATH").value_or("/usr/local/bin:/usr/bin:/bin");
  for (const std::string_view folder : split(searchPath, ':')) {
    Path candidate = Path(folder) / name;
    if (isTrustedProgram(candidate, untrusted)) return candidate;
  }
  return std::nullopt;
}

Path requireHostProgram(std::string_view name, const UntrustedFolders& untrusted) {
  if (std::optional<Path> program = findHostProgram(name, untrusted)) return std::move(*program);
  throw Failure(
      Fault::sandboxUnavailable,
      std::string(name) +
          " is no longer on PATH (one inside the workspace does not count). Install it elsewhere.");
}

std::unique_ptr<Process> startOnHost(const Command& command) {
  return std::make_unique<Child>(command);
}

std::unique_ptr<Process> startDetachedOnHost(const Command& command) {
  auto child = std::make_unique<Child>(command, ChildSetup{.killWithServer = false});
  child->spare();
  return child;
}

Task<Captured> capture(Process& process, std::chrono::milliseconds timeout, std::stop_token stop) {
  Captured captured;
  const async::ScopeBody readUntilExit = [&](async::TaskScope& readers) -> Task<> {
    Streams& streams = process.streams();
    if (streams.output) readers.spawn(collect(*streams.output, captured.output, readers.token()));
    if (streams.errors) readers.spawn(collect(*streams.errors, captured.errors, readers.token()));
    async::Timer timer;
    timer.start(timeout, [&] {
      captured.timedOut = true;
      process.signal(SIGKILL);
    });
    captured.exit = co_await process.wait(stop);
  };
  co_await async::withScope(stop, readUntilExit);
  co_return captured;
}

Task<Captured> runOnHost(Command command, std::chrono::milliseconds timeout, std::stop_token stop) {
  command.pipeInput = false;
  command.output = Output::separate;
  Child child(command);
  co_return co_await capture(child, timeout, std::move(stop));
}

}  // namespace lockstep::sandbox
