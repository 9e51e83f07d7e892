#include "sandbox/docker/docker.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/async/scope.hpp"
#include "base/failure.hpp"
#include "sandbox/docker/box.hpp"

namespace lockstep::sandbox::docker {
namespace {

/// Has a command make a file, which must then be the user's on this machine.
Task<> tryCommand(Box& box, const Policy& policy, Path temporary, std::stop_token stop) {
  Command command;
  command.argv = box.shell();
  command.argv.emplace_back(": > /tmp/probe");
  command.cwd = policy.roots.empty() ? Path("/") : policy.roots.front();
  const std::unique_ptr<Process> process = co_await box.launch(policy, command, stop);
  const Captured result = co_await capture(*process, std::chrono::seconds(60), stop);
  if (!result.succeeded()) {
    throw Failure(Fault::sandboxUnavailable,
                  "The shell does not work in the container: " + complaintIn(result.output));
  }
  struct stat status{};
  if (::lstat((temporary / "probe").c_str(), &status) != 0 || status.st_uid != ::geteuid()) {
    throw Failure(Fault::sandboxUnavailable,
                  "Files made in the container do not arrive here as yours. The engine is on "
                  "another machine, or remaps users.");
  }
}

Probe healthy(std::string reason) {
  Probe result;
  result.available = true;
  result.guarantees = {.writesConfined = true,
                       .homeHidden = true,
                       .secretsHidden = true,
                       .gitProtected = true,
                       .networkBlocked = true,
                       .processesReaped = true,
                       .sharedLoopback = true};
  result.reason = std::move(reason) +
                  "Commands in a container see and can write the saved files of unsaved buffers, "
                  "and get paths, git and the whole network from the settings alone. "
                  "`sandbox.network: true` also opens the host's abstract sockets.";
  return result;
}

class Docker final : public Backend {
 public:
  Docker(Host host, Options options) : host_(std::move(host)), options_(std::move(options)) {
    Path& folder = options_.workDir;
    folder = folder.lexically_normal();
    if (!folder.has_filename()) folder = folder.parent_path();
  }

  std::string name() const override { return "docker"; }

  Task<Probe> probe(const Policy& policy, const BoxOptions& folders,
                    std::stop_token stop) override {
    Probe result;
    if (!options_.workDir.is_absolute() || !options_.workDir.has_filename()) {
      result.reason = "sandbox.docker.workDir is not an absolute path below /.";
      result.fix = "Set it to a folder such as /workdir.";
      co_return result;
    }
    const std::optional<Path> program = findHostProgram(options_.command, host_.untrusted);
    if (!program) {
      result.reason =
          options_.command + " is not on PATH (one inside the workspace does not count).";
      result.fix = "Install Docker or podman, and name it in sandbox.docker.command.";
      co_return result;
    }
    try {
      engine_ = co_await Engine::connect(host_, options_, stop);
      const std::string note =
          engine_.value().limitsProcessors()
              ? ""
              : "The engine has no cpu controller, so sandbox.docker.cpus is not enforced. ";
      // Pulling waits for a session, where the user can watch it and cancel it.
      const bool present = co_await engine_.value().hasImage(options_.image, stop);
      if (!present)
        co_return healthy(fmt::format("{}The first command pulls {}. ", note, options_.image));
      co_await tryContainer(policy, folders, stop);
      co_return healthy(note);
    } catch (const Cancelled&) {
      throw;
    } catch (const Failure& failure) {
      result.reason = failure.what();
    }
    result.fix = fmt::format(
        "Make `{} run --rm {}{} /bin/sh -c true` work, or change sandbox.docker.", options_.command,
        options_.runtime ? "--runtime " + *options_.runtime + " " : "", options_.image);
    co_return result;
  }

  std::unique_ptr<Box> open(BoxOptions folders) override {
    return std::make_unique<ContainerBox>(engine_.value(), host_, options_, std::move(folders));
  }

 private:
  Task<> tryContainer(const Policy& policy, const BoxOptions& folders, std::stop_token stop) const {
    Options bare = options_;
    bare.setupCommands.clear();
    bare.publishPorts.clear();
    ContainerBox box(engine_.value(), host_, std::move(bare), folders);
    co_await async::finally(tryCommand(box, policy, folders.temporary, std::move(stop)),
                            box.close());
  }

  Host host_;
  Options options_;
  std::optional<Engine> engine_;
};

}  // namespace

std::unique_ptr<Backend> makeBackend(Host host, Options options) {
  return std::make_unique<Docker>(std::move(host), std::move(options));
}

}  // namespace lockstep::sandbox::docker
