#include <arpa/inet.h>
#include <doctest/doctest.h>
#include <sys/socket.h>

#include <array>
#include <csignal>

#include "sandbox/landlock.hpp"
#include "tests/sandbox/boxed.hpp"

// What the end-to-end conformance suite cannot reach: older kernels, and the interface itself.
namespace lockstep::sandbox {
namespace {

TEST_CASE_FIXTURE(Boxed, "an exit code that looks like a signal is told from one") {
  if (!openBubblewrap("exit or signal")) return;
  const Exit exited = run("exit 143").exit;
  CHECK(exited.code == 143);
  CHECK_FALSE(exited.signal);
  CHECK(run("kill -TERM $$").exit.signal == SIGTERM);
}

TEST_CASE_FIXTURE(Boxed, "what goes wrong before a command runs is thrown, not returned") {
  if (!openBubblewrap("set-up failures")) return;
  CHECK(testing::failureOf([&] { start({.argv = {"no-such-program"}}); }) ==
        "not_found: Cannot run no-such-program in the sandbox: No such file or directory.");
  policy.overlays = {{scratch / "missing", scratch.write("work/file", "")}};
  CHECK(testing::failureOf([&] {
          run("true");
        }).starts_with("sandbox_unavailable: The sandbox could not be set up: bwrap: "));
}

TEST_CASE_FIXTURE(Boxed, "a service gets its input, and separate outputs") {
  if (!openBubblewrap("piped input")) return;
  Command command = commandFor("cat; echo warning >&2");
  command.pipeInput = true;
  command.output = Output::separate;
  const std::unique_ptr<Process> process = start(command);
  std::optional<async::Stream>& input = process->streams().input;
  if (input) async::run(input->writeAll("request\n"));
  input.reset();
  const Captured result = async::run(capture(*process, patience, {}));
  CHECK(result.output == "request\n");
  CHECK(result.errors == "warning\n");
}

TEST_CASE_FIXTURE(Boxed, "a command's loader variables do not act on bubblewrap") {
  if (!openBubblewrap("loader variables")) return;
  Command command = commandFor("echo $LD_DEBUG");
  command.environment["LD_DEBUG"] = "files";
  const std::unique_ptr<Process> process = start(command);
  const std::string output = async::run(capture(*process, patience, {})).output;
  CHECK(output.find("\nfiles\n") != std::string::npos);
  CHECK(output.find("bwrap") == std::string::npos);
}

TEST_CASE_FIXTURE(Boxed, "the server can listen on a box's own loopback") {
  if (!openBubblewrap("sockets in the box")) return;
  const Fd listener = async::run(box->openSocket(AF_INET, {}));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  REQUIRE(::bind(listener.get(), generic, size) == 0);
  REQUIRE(::listen(listener.get(), 1) == 0);
  REQUIRE(::getsockname(listener.get(), generic, &size) == 0);

  const std::string port = std::to_string(ntohs(address.sin_port));
  REQUIRE(run("echo hello > /dev/tcp/127.0.0.1/" + port).exit.code == 0);
  const Fd connection(::accept(listener.get(), nullptr, nullptr));
  CHECK(readAll(connection.get(), "the connection") == "hello\n");
}

TEST_CASE_FIXTURE(Boxed, "mounts that were made ahead never go stale") {
  if (!openBubblewrap("mounts made ahead")) return;
  const Path work = policy.roots.front();
  policy.hidden = {scratch.write("work/api/.env", "secret")};
  policy.protectedPaths = {scratch.write("work/.vscode/tasks", "first").parent_path()};
  const auto check = [&](const std::string& tasks) {
    // Mounts are kept from the second command on, and used as they are from the third.
    for (int round = 0; round < 3; ++round) {
      CHECK(
          run("cat api/.env; (echo lost > .vscode/tasks) 2>/dev/null; cat .vscode/tasks").output ==
          tasks);
    }
    const std::string terminals =
        "stat -c %d /dev/pts; touch /dev/shm/$RANDOM; ls /dev/shm | wc -l";
    const std::unique_ptr<Process> other = start(commandFor(terminals + "; sleep 600"));
    // One instance of devpts for both shows that they started from the same mounts.
    std::array<char, 64> said{};
    std::optional<async::Stream>& output = other->streams().output;
    const size_t size = output ? async::run(output->readSome(said)) : 0;
    const std::string first(said.data(), size);
    CHECK(run(terminals).output == first.substr(0, first.find('\n')) + "\n1\n");
  };
  check("first");

  // The same inode comes back, but the mount over it has gone.
  create_hard_link(work / "api/.env", work / "backup");
  remove(work / "api/.env");
  rename(work / "backup", work / "api/.env");
  check("first");

  rename(work / "api", work / "old");
  scratch.write("work/api/.env", "another secret");
  check("first");

  remove_all(work / ".vscode");
  scratch.write("work/.vscode/tasks", "second");
  check("second");
}

void checkLandlockLevel(int abi) {
  Boxed boxed;
  if (!boxed.openLandlock(abi, "Landlock levels")) return;
  const std::string secret = boxed.scratch.write("home/secret", "secret");
  const std::string shared = boxed.scratch.write("shared/file", "kept");
  boxed.policy.read = {boxed.scratch / "shared"};
  const auto perl = [&](const std::string& code) {
    return boxed.run("perl -MSocket -MFcntl -e 'exit !(" + code + ")'").exit.code == 0;
  };

  CHECK(boxed.run("echo a > a && cat a " + shared).output == "a\nkept");
  CHECK(boxed.run("cat " + secret).exit.code == 1);
  CHECK(boxed.run("echo b >> " + shared).exit.code == 1);
  CHECK_FALSE(perl("truncate(q(" + shared + "), 0)"));
  CHECK_FALSE(perl("sysopen(F, q(" + shared + "), O_RDONLY | O_TRUNC)"));
  CHECK(boxed.scratch.read("shared/file") == "kept");

  CHECK(perl("socketpair(A, B, AF_UNIX, SOCK_STREAM, 0)"));
  CHECK_FALSE(perl("socket(S, AF_INET, SOCK_DGRAM, 0)"));
  CHECK(perl("socket(S, AF_UNIX, SOCK_STREAM, 0)") == (abi >= 9));
  CHECK(perl("mkdir(q(d)) && rename(q(a), q(d/a))") == (abi >= 2));
  // Whoever can signal the supervisor can outlive it.
  CHECK((boxed.run("kill -0 $PPID").exit.code != 0) == boxed.probe.guarantees.processesReaped);
  const std::string orphan = boxed.run("(setsid sleep 600 & echo $!)").output;
  CHECK(::kill(std::stoi(orphan), 0) != 0);
}

TEST_CASE("every Landlock level confines, and reports what it cannot") {
  for (const int abi : {1, 2, 3, 4, 6, 9}) {
    CAPTURE(abi);
    if (abi == 1 || abi <= landlockAbi()) checkLandlockLevel(abi);
  }
}

TEST_CASE_FIXTURE(Boxed, "Landlock leaves a hole in a read-only tree") {
  if (!openLandlock(landlockAbi(), "Landlock holes")) return;
  scratch.write("home/.tool/lib/code", "code");
  policy.toolchains = {scratch / "home/.tool"};
  policy.hidden = {scratch.write("home/.tool/lib/credentials", "secret")};
  CHECK(run("cat ~/.tool/lib/code").output == "code");
  CHECK(run("cat ~/.tool/lib/credentials").exit.code == 1);
}

}  // namespace
}  // namespace lockstep::sandbox
