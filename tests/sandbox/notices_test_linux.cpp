#include <doctest/doctest.h>
#include <fmt/format.h>

#include <atomic>
#include <future>

#include "sandbox/landlock.hpp"
#include "tests/sandbox/boxed.hpp"

namespace lockstep::sandbox {
namespace {

struct Hearing final : NoticeObserver {
  int before(const FileNotice& notice) override { return onNotice(notice); }
  std::optional<std::chrono::milliseconds> idle() override {
    if (onIdle) onIdle();
    return std::chrono::milliseconds(1);
  }

  std::function<int(const FileNotice&)> onNotice;
  std::function<void()> onIdle;
};

struct Noticed : Boxed {
  std::shared_ptr<Hearing> hearing = std::make_shared<Hearing>();
  std::string work = policy.roots.front();

  bool openWithNotices(bool landlock, const char* test) {
    if (!(landlock ? openLandlock(landlockAbi(), test) : openBubblewrap(test))) return false;
    if (!probe.guarantees.fileNotices) std::printf("SKIPPED %s: there are no notices\n", test);
    return probe.guarantees.fileNotices;
  }
  std::unique_ptr<Process> startHeard(const std::string& script) const {
    Command command = commandFor(script);
    command.observer = hearing;
    return start(command);
  }
  Captured runHeard(const std::string& script) const {
    const std::unique_ptr<Process> process = startHeard(script);
    return async::run(capture(*process, patience, {}));
  }
  /// The notices about the workspace, each as "kind [source] path;".
  std::string noticesOf(const std::string& script) {
    constexpr std::array kinds = {"write",    "create", "link",  "remove", "rename",
                                  "exchange", "chmod",  "mkdir", "rmdir",  "unknown"};
    std::string heard;
    hearing->onNotice = [&](const FileNotice& notice) {
      if (!notice.path.empty() && !notice.path.starts_with(work)) return 0;
      heard += kinds.at(static_cast<size_t>(notice.kind));
      for (const std::string& path : {notice.source, notice.path}) {
        if (!path.empty()) heard += " " + path.substr(work.size() + 1);
      }
      heard += ';';
      return 0;
    };
    const Captured result = runHeard(script);
    CAPTURE(result.output);
    CHECK(result.exit.code == 0);
    return heard;
  }
  std::string noticesOfPython(const std::string& code) {
    return noticesOf("python3 -Ic 'import os, ctypes; c = ctypes.CDLL(None); " + code + "'");
  }
};

void checkNoticeKinds(bool landlock) {
  Noticed box;
  if (!box.openWithNotices(landlock, "kinds of notices")) return;
  CHECK(box.noticesOf("echo a > a; cat a; ls; echo b >> a") == "write a;write a;");
  CHECK(box.noticesOf("mkdir d; mv a d/b; ln d/b c; chmod 600 c; rm c") ==
        "mkdir d;rename a d/b;link d/b c;chmod c;remove c;");
  // A write follows a link, even one that leads nowhere yet. A removal does not.
  CHECK(box.noticesOf("ln -s d e; ln -s $PWD/e/new l; echo > l; cd e; echo > ../e/./b; rm ../l") ==
        "create e;create l;write d/new;write d/b;remove l;");
  CHECK(box.noticesOf("exec 7< d/b; echo > /proc/self/fd/7; rm d/new") ==
        "write d/b;remove d/new;");
  CHECK(box.noticesOfPython(R"(os.truncate("d/b", 0); os.fchmod(os.open("d/b", 0), 0o644))") ==
        "write d/b;chmod d/b;");
  CHECK(box.noticesOfPython(R"(assert c.renameat2(-100, b"e", -100, b"d/b", 2) == 0)") ==
        "exchange e d/b;");
  // openat2, to read and then to write.
  CHECK(box.noticesOfPython(R"([c.syscall(437, -100, b"e", (ctypes.c_uint64 * 3)(flags), 24))"
                            R"( for flags in (0, 1)])") == "write e;");
  CHECK(box.noticesOf("rm -r d/") == "remove d/b;rmdir d;");
  const std::string longName(250, 'n');
  CHECK(box.noticesOf(fmt::format("mkdir {0}; touch {0}/{0}", longName)) ==
        fmt::format("mkdir {0};write {0}/{0};", longName));
}

TEST_CASE("each call that changes a file is noticed, with its real path") {
  checkNoticeKinds(false);
  checkNoticeKinds(true);
}

TEST_CASE_FIXTURE(Noticed, "a notice comes before the change, and can refuse it") {
  if (!openWithNotices(false, "refusal by notice")) return;
  std::string seen;
  scratch.write("work/allowed", "old");
  hearing->onNotice = [&](const FileNotice& notice) {
    if (notice.path.ends_with("/allowed")) seen = scratch.read("work/allowed");
    if (notice.path.ends_with("/broken")) throw std::runtime_error("broken");
    return notice.path.ends_with("/refused") ? ENOSPC : 0;
  };
  const std::string output = runHeard("echo new > allowed; touch refused broken; ls").output;
  CHECK(seen == "old");
  CHECK(scratch.read("work/allowed") == "new\n");
  CHECK(output.find("No space left") != std::string::npos);
  CHECK(output.ends_with("Input/output error\nallowed\n"));
}

TEST_CASE_FIXTURE(Noticed, "the loop goes on while an observer is busy") {
  if (!openWithNotices(false, "busy observer")) return;
  std::atomic<bool> entered = false;
  std::promise<void> release;
  hearing->onNotice = [&](const FileNotice& notice) {
    if (!notice.path.ends_with("/slow")) return 0;
    entered = true;
    release.get_future().wait();
    return 0;
  };
  const std::unique_ptr<Process> process = startHeard("echo done > slow");
  while (!entered) async::run(async::sleep(std::chrono::milliseconds(1)));
  CHECK(run("ls; echo other").output == "other\n");
  release.set_value();
  async::run(process->wait({}));
  CHECK(scratch.read("work/slow") == "done\n");
}

TEST_CASE_FIXTURE(Noticed, "a call is known to have returned only afterwards") {
  if (!openWithNotices(false, "returned calls")) return;
  std::optional<Caller> caller;
  bool returnedEarly = true;
  hearing->onNotice = [&](const FileNotice& notice) {
    if (!notice.path.ends_with("/made")) return 0;
    caller = notice.caller;
    returnedEarly = caller->hasReturned();
    return 0;
  };
  hearing->onIdle = [&] {
    if (caller && caller->hasReturned()) scratch.write("work/go", "");
  };
  CHECK(runHeard(": > made; until [ -e go ]; do sleep 0.01; done").exit.code == 0);
  CHECK_FALSE(returnedEarly);
}

TEST_CASE_FIXTURE(Noticed, "no notice of a flood from several processes is lost") {
  if (!openWithNotices(false, "flood of notices")) return;
  size_t count = 0;
  hearing->onNotice = [&](const FileNotice& notice) {
    count += notice.path.starts_with(work) ? 1 : 0;
    return 0;
  };
  runHeard("for p in 1 2 3 4; do (for n in $(seq 500); do : >> $p; done) & done; wait");
  CHECK(count == 2000);
}

}  // namespace
}  // namespace lockstep::sandbox
