#include "server/far/install.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/async/loop.hpp"
#include "base/carried_folder.hpp"
#include "base/digest.hpp"
#include "base/shell_word.hpp"
#include "base/text.hpp"

namespace lockstep::far {
namespace {

constexpr std::string_view programInBuild = "bin/lockstep";
constexpr size_t longestAnswer = 200;

struct Build {
  Path folder;
  /// Relative to the folder.
  std::vector<Path> files;
  uintmax_t bytes = 0;
};

std::string shownAnswer(std::string_view answer) {
  return printable(firstLine(answer, longestAnswer));
}

/// Nothing if there is none for that machine. It will run there unconfined, so one that the agent
/// could have changed does not count.
std::optional<Build> buildFor(const std::string& machine,
                              const sandbox::UntrustedFolders& untrusted) {
  std::vector<Path> folders;
  if (const auto named = environmentVariable(farBuildVariable)) folders.emplace_back(*named);
  if (carriedFolder()) folders.push_back(carriedFolder()->parent_path().parent_path());
  for (const Path& folder : folders) {
    const Fd program(::open((folder / programInBuild).c_str(), O_RDONLY | O_CLOEXEC));
    std::array<char, 64> start{};
    if (!program || ::read(program.get(), start.data(), start.size()) <= 0 ||
        machineOfProgram({start.data(), start.size()}) != machine) {
      continue;
    }
    Build build{folder, {programInBuild}};
    std::error_code absent;
    for (const auto& entry :
         std::filesystem::recursive_directory_iterator(folder / "lib/lockstep", absent)) {
      if (entry.is_regular_file()) build.files.push_back(entry.path().lexically_relative(folder));
    }
    const auto isUntrusted = [&](const Path& file) {
      return untrusted.reach(std::filesystem::absolute(folder / file));
    };
    if (std::ranges::any_of(build.files, isUntrusted)) continue;
    for (const Path& file : build.files) build.bytes += std::filesystem::file_size(folder / file);
    return build;
  }
  return std::nullopt;
}

/// Sets `$program`, `$copy` and `matches`, which the later scripts use.
Task<bool> findProgram(Shell& shell, std::stop_token stop) {
  const std::string found = co_await shell.ask(
      fmt::format(R"sh(copy="${{XDG_DATA_HOME:-$HOME/.local/share}}/lockstep/{}"; )sh"
                  R"sh(matches() {{ [ "$("$1" {} 2>/dev/null </dev/null)" = {} ]; }}; )sh"
                  R"sh(for program in "$(command -v lockstep)" "$HOME/.local/bin/lockstep" )sh"
                  R"sh("$copy/{}" ''; do matches "$program" && break; done; say "$program")sh",
                  LOCKSTEP_VERSION, farOption, asShellWord(greeting()), programInBuild),
      stop);
  co_return !found.empty();
}

/// Each draft is a process of its own, so they take turns by a file.
Task<Fd> lockCopying(const Home& home, const Route& route, std::stop_token stop) {
  const Path folder = home.paths().state / "copying";
  makePrivateFolders(folder);
  Fd lock = openFile(folder / digestOf(join(route.command, " ")), O_RDWR | O_CREAT);
  for (bool told = false; ::flock(lock.get(), LOCK_EX | LOCK_NB) != 0; told = true) {
    if (errno != EWOULDBLOCK) throwSystemError("Cannot lock a file in " + folder.string());
    if (!told && route.onProgress)
      route.onProgress(
          fmt::format("Waiting for the copy that is under way through {}.", route.label()));
    co_await async::sleep(std::chrono::milliseconds(100), stop);
  }
  co_return lock;
}

[[noreturn]] void rejectCopy(std::string_view why) {
  throw Failure(
      Fault::unsupported,
      fmt::format("Lockstep could not be copied there: {}. Install it there yourself.", why));
}

Task<> copyBuild(Shell& shell, const Build& build, std::stop_token stop) {
  // The part goes when the shell does, however that ends.
  const std::string made = co_await shell.ask(
      R"sh(part="$copy.$$.part"; trap 'rm -rf "$part"' EXIT; trap exit HUP PIPE TERM; )sh"
      R"sh(say "$({ mkdir -p "$part" && sha256sum && head -c 1; } 2>&1 </dev/null >/dev/null)")sh",
      stop);
  if (!made.empty()) rejectCopy(shownAnswer(made));
  for (const Path& file : build.files) {
    std::string bytes;
    const std::string digest = co_await async::offload([&] {
      bytes = readFileIfPresent(build.folder / file).value_or("");
      return digestOf(bytes);
    });
    // Whatever goes wrong, all the bytes are read, so that the shell never runs any as a command.
    co_await shell.ask(
        fmt::format(R"sh(file="$part"/{}; mkdir -p "${{file%/*}}"; say send; )sh"
                    R"sh(head -c {} | {{ cat >"$file"; cat >/dev/null; }}; chmod 755 "$file"; )sh"
                    R"sh(say "$(sha256sum <"$file")")sh",
                    asShellWord(file.native()), bytes.size()),
        stop);
    const std::string arrived = co_await shell.feed(bytes, stop);
    if (!arrived.starts_with(digest))
      rejectCopy(fmt::format("{} did not arrive whole; the disk may be full", file.string()));
  }
  const std::string said = co_await shell.ask(
      fmt::format(R"(say $("$part/{}" {} 2>&1 </dev/null))", programInBuild, farOption), stop);
  if (said != greeting()) {
    rejectCopy(fmt::format("the copy said \"{}\", and not \"{}\". It needs glibc 2.28 or later",
                           shownAnswer(said), greeting()));
  }
  // Another machine or command may have made the same copy meanwhile.
  const std::string moved = co_await shell.ask(
      fmt::format(R"sh(program="$copy/{}"; if matches "$program"; then rm -rf "$part"; say; )sh"
                  R"sh(else say $(rm -rf "$copy" 2>&1 && mv "$part" "$copy" 2>&1); fi)sh",
                  programInBuild),
      stop);
  if (!moved.empty()) rejectCopy(shownAnswer(moved));
}

}  // namespace

std::optional<std::string> machineOfProgram(std::string_view start) {
  constexpr size_t machineOffset = 18;
  if (!start.starts_with("\177ELF\2\1") || start.size() < machineOffset + 2) return std::nullopt;
  const std::string_view machine = start.substr(machineOffset, 2);
  if (machine == std::string_view("\x3e\0", 2)) return "Linux x86_64";
  if (machine == std::string_view("\xb7\0", 2)) return "Linux aarch64";
  return std::nullopt;
}

Task<> findOrCopyProgram(const Home& home, Shell& shell, const Route& route, std::stop_token stop) {
  if (co_await findProgram(shell, stop)) co_return;

  const std::string other =
      co_await shell.ask("say $(lockstep --version 2>/dev/null </dev/null)", stop);
  const std::string machine = co_await shell.ask("say $(uname -sm)", stop);
  const std::string lack =
      other.empty() ? fmt::format("Lockstep is not installed behind {}.", route.label())
                    : fmt::format("The program behind {} ({}) does not match this Lockstep {}.",
                                  route.label(), shownAnswer(other), LOCKSTEP_VERSION);
  const std::string install =
      fmt::format("Install Lockstep {} there, on the PATH or in ~/.local/bin", LOCKSTEP_VERSION);
  if (!route.offerCopy) throw Failure(Fault::notFound, fmt::format("{} {}.", lack, install));
  const std::optional<Build> build = buildFor(machine, home.untrusted());
  if (!build) {
    throw Failure(Fault::unsupported,
                  fmt::format("{} There is no portable build for {} here to copy. {}, or unpack "
                              "its archive here, outside the workspace, and set {} to that folder.",
                              lack, shownAnswer(machine), install, farBuildVariable));
  }
  const std::string folder = co_await shell.ask(R"(say "$copy")", stop);
  std::string question =
      fmt::format("{} Copy Lockstep {} ({} MB) to {} there?", lack, LOCKSTEP_VERSION,
                  build->bytes / 1'000'000 + 1, shownAnswer(folder));
  const CopyAnswer answer = co_await route.offerCopy(std::move(question), stop);
  if (answer != CopyAnswer::agreed) {
    const char* where = answer == CopyAnswer::nobodyToAsk
                            ? " at a terminal or in an editor, as nobody can be asked here"
                            : "";
    throw Failure(Fault::denied,
                  fmt::format("{} {}, or agree to the copy{}.", lack, install, where));
  }
  const Fd alone = co_await lockCopying(home, route, stop);
  if (co_await findProgram(shell, stop)) co_return;
  if (route.onProgress)
    route.onProgress(fmt::format("Copying Lockstep through {}.", route.label()));
  co_await copyBuild(shell, *build, stop);
}

}  // namespace lockstep::far
