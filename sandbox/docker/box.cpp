#include "sandbox/docker/box.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "base/async/scope.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "sandbox/docker/exec.hpp"
#include "sandbox/docker/network.hpp"
#include "sandbox/docker/scripts.hpp"

namespace lockstep::sandbox::docker {
namespace {

constexpr std::chrono::minutes setupCommandLimit(30);

constexpr auto hostOnlyVariables = std::to_array<std::string_view>(
    {"PATH", "LD_*", "DYLD_*", "LANG", "LANGUAGE", "LC_*", "HOSTNAME", "SHLVL", "IFS"});

bool isService(const Command& command) {
  return command.pipeInput && command.output == Output::separate;
}

}  // namespace

ContainerBox::ContainerBox(Engine engine, Host host, Options options, BoxOptions folders)
    : engine_(std::move(engine)),
      host_(std::move(host)),
      options_(std::move(options)),
      folders_(std::move(folders)) {}

Task<std::vector<Region>> ContainerBox::regions(const Policy& policy, std::stop_token /*stop*/) {
  co_return Plan::regionsFor(policy, host_, folders_);
}

std::vector<std::string> ContainerBox::shell() const { return {"/bin/sh", "-c", scripts::shell}; }

Task<std::unique_ptr<Process>> ContainerBox::launch(const Policy& policy, Command command,
                                                    std::stop_token stop) {
  if (command.terminal) {
    throw Failure(Fault::unsupported,
                  "A command in a container cannot have a terminal. Leave `tty` out: `input` works "
                  "without one.");
  }
  const async::Mutex::Guard guard = co_await making_.lock(stop);
  co_await provide(policy, isService(command), stop);
  const Plan& plan = plan_.value();
  Exec exec;
  exec.command = std::move(command);
  exec.command.environment = environmentFor(exec.command.environment, plan);
  exec.command.cwd = plan.inward().apply(exec.command.cwd.native());
  for (std::string& word : exec.command.argv) word = plan.inward().apply(word);
  exec.outward = plan.inward().reversed();
  co_return co_await execIn(container_, exec, stop);
}

Environment ContainerBox::environmentFor(const Environment& given, const Plan& plan) const {
  const Environment own = currentEnvironment();
  Environment environment;
  for (const auto& [name, value] : given) {
    const auto matches = [&name = name](std::string_view one) {
      return matchesWildcard(one, name);
    };
    // The likes of the user's JAVA_HOME would replace the image's, and lead nowhere.
    const auto inherited = own.find(name);
    const bool namesHostFile = inherited != own.end() && inherited->second == value &&
                               value.starts_with('/') && !plan.shows(value);
    if (namesHostFile || std::ranges::any_of(hostOnlyVariables, matches)) continue;
    environment.emplace(name, plan.inward().apply(value));
  }
  environment["HOME"] = host_.home;
  environment["TMPDIR"] = "/tmp";
  for (const auto& [name, value] : options_.environment) environment[name] = value;
  return environment;
}

Task<> ContainerBox::provide(const Policy& policy, bool service, std::stop_token stop) {
  // A service speaks a protocol, whose bytes must not be respelled.
  Plan plan(policy, host_, folders_, service ? Path() : options_.workDir);
  if (container_) {
    const bool lives = co_await container_->answers();
    if (!lives || !plan.sameAs(plan_.value())) {
      folders_.progress(fmt::format(
          "Making a new container, because {}. {}Only the workspace, home and /tmp are kept.",
          lives ? "the paths to hide or protect have changed" : "the last one has stopped",
          container_->busy() ? "The commands that are running in it end. " : ""));
      const std::shared_ptr<Container> old = std::exchange(container_, nullptr);
      co_await old->remove();
    }
  }
  if (!container_) co_await make(std::move(plan), policy.roots.front(), stop);
  // On the host's network they are the host's ports already.
  if (!service && !policy.hostNetwork) {
    co_await ports_.open(options_.publishPorts, container_, folders_.progress);
  }
}

Task<> ContainerBox::make(Plan plan, Path root, std::stop_token stop) {
  const bool present = co_await engine_.hasImage(options_.image, stop);
  if (!present) co_await engine_.pull(options_.image, folders_.progress, stop);
  // Set-up commands are another user's. The folder around it keeps the host's users out.
  ::chmod(folders_.temporary.c_str(), S_ISVTX | S_IRWXU | S_IRWXG | S_IRWXO);
  const std::shared_ptr<Container> container =
      co_await Container::start(engine_, options_.image, plan.realise(), stop);
  const auto prepare = [&]() -> Task<> {
    plan.requireUnchanged();
    co_await setUp(container, plan.inward().apply(root.native()), stop);
  };
  co_await async::onFailure(prepare(), container->remove());
  container_ = container;
  plan_ = std::move(plan);
}

Task<> ContainerBox::setUp(std::shared_ptr<Container> container, Path folder,
                           std::stop_token stop) const {
  for (const std::string& line : options_.setupCommands) {
    folders_.progress("Setting up the container: " + firstLine(line, 200));
    Exec exec;
    exec.asRoot = true;
    // Without capabilities, root may be unable to enter the user's folder.
    exec.command.argv = {"/bin/sh", "-c", R"(cd "$0" 2>/dev/null; exec "$@")", folder.native()};
    for (std::string& word : shell()) exec.command.argv.push_back(std::move(word));
    exec.command.argv.push_back(line);
    exec.command.environment = options_.environment;
    const std::unique_ptr<Process> process = co_await execIn(container, exec, stop);
    const Captured result = co_await capture(*process, setupCommandLimit, stop);
    if (result.succeeded()) continue;
    throw Failure(
        Fault::sandboxUnavailable,
        fmt::format("`{}` in sandbox.docker.setupCommands {}: {}", firstLine(line, 200),
                    result.timedOut ? "took too long"
                                    : fmt::format("ended with status {}", result.exit.code),
                    toValidUtf8(utf8Suffix(trim(result.output), 1000))));
  }
}

Task<> ContainerBox::prepareNetwork(const Policy& policy, const Command& command,
                                    std::stop_token stop) {
  const async::Mutex::Guard guard = co_await making_.lock(stop);
  co_await provide(policy, isService(command), stop);
  co_await requireNetwork(stop);
}

Task<std::vector<int>> ContainerBox::requireNetwork(std::stop_token stop) {
  std::vector<int> namespaces;
  const std::shared_ptr<Container> container = container_;
  if (container) namespaces = co_await container->network(std::move(stop));
  if (!namespaces.empty()) co_return namespaces;
  throw Failure(Fault::unsupported,
                "Single hosts and ports cannot be opened for this container, since Lockstep cannot "
                "join its network. The user can set sandbox.network to true or false, list ports "
                "in sandbox.docker.publishPorts, or use podman with its default runtime.");
}

Task<Fd> ContainerBox::openSocket(int family, std::stop_token stop) {
  const std::vector<int> namespaces = co_await requireNetwork(std::move(stop));
  co_return openSocketOn(namespaces, family);
}

Task<> ContainerBox::close() {
  const async::Mutex::Guard guard = co_await making_.lock();
  co_await ports_.close();
  const std::shared_ptr<Container> container = std::exchange(container_, nullptr);
  if (container) co_await container->remove();
}

}  // namespace lockstep::sandbox::docker
