#include "sandbox/docker/engine.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"

namespace lockstep::sandbox::docker {
namespace {

constexpr std::chrono::seconds clientLimit(60);

/// Unlike Docker's, podman's own profile lets a command make a user namespace, where it could move
/// a hidden file from under its mask. This one refuses what the local backends' filter does.
constexpr std::string_view podmanProfile = R"({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
{"names": ["unshare", "clone"], "action": "SCMP_ACT_ERRNO", "args":
  [{"index": 0, "value": 268435456, "valueTwo": 268435456, "op": "SCMP_CMP_MASKED_EQ"}]},
{"names": ["socket"], "action": "SCMP_ACT_ERRNO", "errnoRet": 97, "args":
  [{"index": 0, "value": 16, "op": "SCMP_CMP_GT"}]},
{"names": ["clone3", "io_uring_setup", "io_uring_enter", "io_uring_register"],
  "action": "SCMP_ACT_ERRNO", "errnoRet": 38},
{"names": ["setns", "mount", "umount2", "pivot_root", "open_by_handle_at", "keyctl", "add_key",
  "request_key", "bpf", "userfaultfd", "perf_event_open", "syslog"], "action": "SCMP_ACT_ERRNO"}]})";

Words commonOptions(const Options& options, bool limitProcessors) {
  // Docker refuses more processors than there are.
  const double cpus = std::min(options.cpus, static_cast<double>(::sysconf(_SC_NPROCESSORS_ONLN)));
  Words words = {"--cap-drop=ALL", "--security-opt=no-new-privileges",
                 // The alternative under SELinux is to relabel the user's files.
                 "--security-opt=label=disable", "--pids-limit=4096",
                 fmt::format("--memory={}m", options.memoryMb),
                 fmt::format("--memory-swap={}m", options.memoryMb)};
  if (limitProcessors) words.push_back(fmt::format("--cpus={:.3f}", cpus));
  if (options.runtime) words.push_back("--runtime=" + *options.runtime);
  return words;
}

/// A server keeps its folder locked.
bool isAbandoned(const Path& storage) {
  const Fd folder(::open(storage.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return folder ? ::flock(folder.get(), LOCK_SH | LOCK_NB) == 0 : errno == ENOENT;
}

}  // namespace

Engine::Engine(Path program, const Host& host)
    : program_(std::move(program)), untrusted_(host.untrusted), storage_(host.storage) {
  utsname machine{};
  ::uname(&machine);
  const std::string place = digestOf(machine.nodename + storage_.parent_path().native());
  namePrefix_ = fmt::format("lockstep-{:.8}-", place);
}

Task<Engine> Engine::connect(const Host& host, const Options& options, std::stop_token stop) {
  Engine engine(options.command, host);
  const Words own = co_await engine.ownOptions(options, stop);
  engine.confinement_ = commonOptions(options, engine.limitsProcessors_);
  engine.confinement_.insert(engine.confinement_.end(), own.begin(), own.end());
  co_await engine.removeAbandoned(stop);
  co_return engine;
}

Task<Words> Engine::ownOptions(const Options& options, std::stop_token stop) {
  Words own = {fmt::format("--user={}:{}", ::geteuid(), ::getegid())};
  // By its answer, since `docker` is often a link to podman.
  const Words askVersion = {"--version"};
  const std::string version = co_await require(askVersion, stop);
  if (asciiLower(version).find("podman") != std::string::npos) {
    const Words tryRuntime = {"--runtime=" + options.runtime.value_or(""), "ps", "--quiet"};
    if (options.runtime) co_await require(tryRuntime, stop);
    writePrivateFile(storage_ / "seccomp.json", podmanProfile, Durability::cached);
    own.push_back("--security-opt=seccomp=" + (storage_ / "seccomp.json").native());
    own.emplace_back("--http-proxy=false");
    if (::geteuid() == 0) co_return own;
    own.emplace_back("--userns=keep-id");
    const Words askHost = {"info", "--format", "{{range .Host.CgroupControllers}}<{{.}}>{{end}}"};
    const std::string controllers = co_await require(askHost, stop);
    limitsProcessors_ = controllers.find("<cpu>") != std::string::npos;
    co_return own;
  }

  const Words askDaemon = {"info", "--format",
                           "root={{.DockerRootDir}} quota={{.CPUCfsQuota}} {{.SecurityOptions}}"
                           "{{range $name, $_ := .Runtimes}}<{{$name}}>{{end}}"};
  const std::string daemon = co_await require(askDaemon, stop);
  if (options.runtime && daemon.find("<" + *options.runtime + ">") == std::string::npos) {
    throw Failure(Fault::sandboxUnavailable,
                  fmt::format("Docker has no runtime called {}.", *options.runtime));
  }
  limitsProcessors_ = daemon.find(" quota=false ") == std::string::npos;
  fromSnap_ = daemon.starts_with("root=/var/snap/");
  // There the container's root is the user.
  if (daemon.find("name=rootless") != std::string::npos) own.front() = "--user=0:0";
  // The client would fill these from its own settings, passwords and all.
  for (const char* name : {"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY"}) {
    own.push_back(fmt::format("--env={}=", name));
    own.push_back(fmt::format("--env={}=", asciiLower(name)));
  }
  co_return own;
}

std::string Engine::explain(std::string complaint) const {
  const std::string lower = asciiLower(complaint);
  const auto says = [&](std::string_view words) { return lower.find(words) != std::string::npos; };
  if (fromSnap_ && says("operation not permitted")) {
    // Without that option, a set-user-id program of the image could leave root's files behind.
    complaint +=
        ". Docker from Snap cannot run a container with no-new-privileges, which the sandbox "
        "needs. "
        "Install Docker from apt, or use podman";
  } else if (fromSnap_ && (says("mount") || says("no such file"))) {
    complaint +=
        ". Docker from Snap sees only the folders in your home that are not hidden. Install Docker "
        "from apt, or use podman";
  } else if (says("cgroup") && says("controller")) {
    complaint +=
        ". The engine has not been handed that controller: set Delegate=cpu memory pids for "
        "user@.service";
  }
  return complaint;
}

std::string Engine::newName() const {
  return fmt::format("{}{}-{}", namePrefix_, storage_.filename().native(), randomHex(3));
}

Task<> Engine::removeAbandoned(std::stop_token stop) const {
  const Words list = {"ps", "--all", "--filter=name=" + namePrefix_, "--format={{.Names}}"};
  const std::string names = co_await require(list, std::move(stop));
  for (const std::string_view name : split(names, '\n')) {
    if (!name.starts_with(namePrefix_)) continue;
    const std::string_view rest = name.substr(namePrefix_.size());
    const Path owner = storage_.parent_path() / rest.substr(0, rest.rfind('-'));
    if (isAbandoned(owner)) co_await remove(std::string(name));
  }
}

Command Engine::commandFor(const Words& words) const {
  Command command;
  command.argv = words;
  command.argv.insert(command.argv.begin(), requireHostProgram(program_.native(), untrusted_));
  command.environment = currentEnvironment();
  // The client starts helpers of its own.
  command.environment["PATH"] = untrusted_.removeFrom(command.environment["PATH"]);
  return command;
}

Task<Captured> Engine::run(Words words, std::stop_token stop) const {
  const Command command = commandFor(words);
  co_return co_await runOnHost(command, clientLimit, std::move(stop));
}

Task<std::string> Engine::require(Words words, std::stop_token stop) const {
  const Captured result = co_await run(std::move(words), std::move(stop));
  if (result.succeeded()) co_return result.output;
  throw Failure(Fault::sandboxUnavailable,
                fmt::format("{} failed: {}", program_.filename().native(),
                            result.timedOut ? "it did not answer" : complaintIn(result.errors)));
}

std::unique_ptr<Child> Engine::attach(const Words& words, Output output) const {
  Command command = commandFor(words);
  command.pipeInput = true;
  command.output = output;
  auto client = std::make_unique<Child>(command, ChildSetup{.killWithServer = false});
  client->spare();
  return client;
}

Task<bool> Engine::hasImage(std::string image, std::stop_token stop) const {
  const Words inspect = {"image", "inspect", "--format={{.Id}}", "--", image};
  const Captured result = co_await run(inspect, std::move(stop));
  co_return result.succeeded();
}

Task<> Engine::pull(std::string image, Progress progress, std::stop_token stop) const {
  using Clock = std::chrono::steady_clock;
  progress(fmt::format("Pulling the image {}.", image));
  Child client(commandFor({"pull", "--", image}));
  std::string last;
  Clock::time_point nextShown = Clock::now();
  while (true) {
    const std::optional<std::string> line =
        co_await readLine(client.streams().output.value(), stop);
    if (!line) break;
    if (trim(*line).empty()) continue;
    last = complaintIn(*line);
    if (Clock::now() < nextShown) continue;
    nextShown = Clock::now() + std::chrono::seconds(2);
    progress(fmt::format("Pulling {}: {}", image, last));
  }
  const Exit exit = co_await client.wait(stop);
  if (exit.code != 0) {
    throw Failure(Fault::sandboxUnavailable,
                  fmt::format("Cannot pull {} (sandbox.docker.image): {}", image, last));
  }
  progress(fmt::format("Pulled {}.", image));
}

Task<std::string> Engine::mainProcessOf(std::string name, std::stop_token stop) const {
  const Words inspect = {"container", "inspect", "--format={{.State.Pid}}", name};
  const std::string answer = co_await require(inspect, std::move(stop));
  co_return std::string(trim(answer));
}

Task<> Engine::remove(std::string name) const {
  const Words words = {"rm", "--force", "--volumes", name};
  try {
    co_await run(words, std::stop_token());
  } catch (const Failure&) {
    co_return;  // The next server tries again.
  }
}

std::string complaintIn(std::string_view output) {
  const std::string text = toValidUtf8(trim(output));
  if (text.empty()) return "it gave no reason";
  // Warnings come before the error, and advice to read the help after it.
  std::string_view best;
  for (const std::string_view line : split(text, '\n')) {
    if (best.empty() || (!trim(line).empty() && line.find("--help") == std::string_view::npos)) {
      best = line;
    }
  }
  return firstLine(trim(best), 600);
}

Task<std::optional<std::string>> readLine(async::Stream& stream, std::stop_token stop) {
  constexpr size_t longest = 4096;
  std::string line;
  while (line.size() < longest) {
    char byte = 0;
    const size_t count = co_await stream.readSome(std::span<char>(&byte, 1), stop);
    if (count == 0 && line.empty()) co_return std::nullopt;
    if (count == 0 || byte == '\n') break;
    line += byte;
  }
  co_return line;
}

}  // namespace lockstep::sandbox::docker
