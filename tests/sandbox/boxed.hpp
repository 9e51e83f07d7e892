#pragma once

#include <cstdio>

#include "base/async/loop.hpp"
#include "sandbox/backends.hpp"
#include "sandbox/host.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep::sandbox {

inline constexpr std::chrono::minutes patience(1);

/// A box of a real backend, around a scratch workspace.
struct Boxed {
  testing::Scratch scratch;
  Host host{scratch / "home", scratch / "state", std::vector{scratch / "work"}};
  Policy policy{.roots = {scratch / "work"}};
  Probe probe;
  std::unique_ptr<Backend> backend;
  std::unique_ptr<Box> box;

  /// Names the test as skipped if the backend does not work here.
  bool open(std::unique_ptr<Backend> (*make)(const Host&, int), int abi, const char* test) {
    const BoxOptions options{.home = scratch / "state/home", .temporary = scratch / "state/tmp"};
    for (const Path& folder : {host.home, policy.roots.front(), options.home, options.temporary}) {
      create_directories(folder);
    }
    backend = make(host, abi);
    probe = async::run(backend->probe(policy, options, {}));
    if (probe.available) box = backend->open(options);
    if (!box) std::printf("SKIPPED %s: %s\n", test, probe.reason.c_str());
    return probe.available;
  }
  bool openBubblewrap(const char* test) {
    return open([](const Host& on, int) { return makeBubblewrap(on); }, 0, test);
  }
  bool openLandlock(int abi, const char* test) {
    return open([](const Host& on, int limit) { return makeLandlock(on, limit); }, abi, test);
  }

  Command commandFor(const std::string& script) const {
    Command command{.argv = box->shell(), .environment = {{"PATH", "/usr/bin:/bin"}}};
    command.argv.push_back(script);
    command.cwd = policy.roots.front();
    return command;
  }
  std::unique_ptr<Process> start(const Command& command) const {
    return async::run(box->launch(policy, command, {}));
  }
  Captured run(const std::string& script) const {
    const std::unique_ptr<Process> process = start(commandFor(script));
    return async::run(capture(*process, patience, {}));
  }
};

}  // namespace lockstep::sandbox
