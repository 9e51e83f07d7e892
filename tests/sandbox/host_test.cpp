#include "sandbox/host.hpp"

#include <doctest/doctest.h>
#include <fcntl.h>

#include <csignal>

#include "base/async/loop.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep::sandbox {
namespace {

Captured runScriptOnHost(const std::string& script,
                         std::chrono::milliseconds timeout = std::chrono::minutes(1)) {
  const Command command{.argv = {"/bin/sh", "-c", script},
                        .environment = {{"PATH", "/usr/bin:/bin"}, {"GIVEN", "yes"}}};
  return async::run(runOnHost(command, timeout, {}));
}

TEST_CASE("a host helper gets only what it is given, and its outputs stay apart") {
  const testing::Scratch scratch;
  const Fd file = openFile(scratch.write("open", ""), O_RDONLY);
  const Fd inheritable(::fcntl(file.get(), F_DUPFD, 40));
  const Captured result =
      runScriptOnHost("echo $GIVEN $HOME; cat; test -e /dev/fd/" +
                      std::to_string(inheritable.get()) + " || echo closed >&2; exit 3");
  CHECK(result.output == "yes\n");
  CHECK(result.errors == "closed\n");
  CHECK(result.exit.code == 3);
}

TEST_CASE("a host helper that hangs is killed, and one that leaves a child is not waited for") {
  const Captured hung = runScriptOnHost("sleep 600", std::chrono::milliseconds(20));
  CHECK(hung.timedOut);
  CHECK(hung.exit.signal == SIGKILL);
  CHECK(runScriptOnHost("sleep 600 & echo done").output == "done\n");
}

TEST_CASE("a helper that cannot start throws") {
  CHECK(testing::failureOf([] { startOnHost({.argv = {"/nonexistent/helper"}}); }) ==
        "not_found: Cannot start /nonexistent/helper: No such file or directory");
}

TEST_CASE("a helper is never found in, or through, an untrusted folder") {
  const testing::Scratch scratch;
  const std::vector<Path> untrusted = {scratch / "workspace"};
  for (const char* name : {"workspace/tool", "system/tool"}) {
    permissions(scratch.write(name, "#!/bin/sh\n"), std::filesystem::perms::owner_all);
  }
  create_symlink(scratch / "workspace/tool", scratch / "system/into");
  create_symlink(scratch / "system/tool", scratch / "workspace/out");
  create_symlink(scratch / "workspace/out", scratch / "system/through");

  CHECK(findHostProgram((scratch / "system/tool").native(), untrusted) == scratch / "system/tool");
  for (const char* name : {"workspace/tool", "workspace/out", "system/into", "system/through"}) {
    CHECK_FALSE(findHostProgram((scratch / name).native(), untrusted));
  }
  CHECK_FALSE(findHostProgram("./tool", untrusted));
}

}  // namespace
}  // namespace lockstep::sandbox
