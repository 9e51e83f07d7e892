#include "workspace/disk/disk_write.hpp"

#include <doctest/doctest.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <thread>

#include "tests/support/scratch.hpp"

namespace lockstep::workspace {
namespace {

using TreeBytes = std::map<std::string, std::string>;

/// A workspace, and a write that edits, creates, deletes and overwrites in it.
struct WriteBench {
  WriteBench() {
    scratch.write("tree/edit", "edit 1");
    scratch.write("tree/gone", "gone");
    std::filesystem::create_hard_link(scratch.write("tree/linked", "linked 1"), scratch / "twin");
  }

  DiskChange change(std::string_view name, const char* bytes) const {
    const RootedPath path = Roots({scratch / "tree"}).resolve(name, LastLink::keep);
    return {path, readDisk(path).content,
            bytes == nullptr ? std::nullopt : std::optional(Content(bytes))};
  }

  std::vector<DiskChange> changes() const {
    return {change("edit", "edit 2"), change("new/deep/file", "new"), change("gone", nullptr),
            change("linked", "linked 2")};
  }

  IntentFile lock() const { return IntentFile::tryLock(scratch / "state/intent").value(); }

  TreeBytes tree() const {
    TreeBytes found;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(scratch / "tree")) {
      found[entry.path().lexically_relative(scratch / "tree")] =
          entry.is_directory() ? "/" : scratch.read(entry.path());
    }
    return found;
  }

  /// The bytes of the one file that was kept aside.
  std::string kept() const {
    for (const auto& [name, bytes] : tree()) {
      if (name.ends_with(".kept")) return bytes;
    }
    return "nothing kept";
  }

  void write(const std::vector<DiskChange>& wanted, const DiskOptions& options) const {
    IntentFile file = lock();
    DiskWrite disk(file, options);
    disk.commit(wanted);
    disk.finish();
  }

  /// Runs `action` in a child that is killed at its step of that number. False if it had fewer.
  static bool killedAt(int number, DiskOptions options,
                       const std::function<void(const DiskOptions&)>& action) {
    const pid_t child = ::fork();
    if (child == 0) {
      options.beforeStep = [&](std::string_view /*step*/) {
        if (number-- == 0) ::raise(SIGKILL);
      };
      ::_exit(testing::failureOf([&] { action(options); }) == "no failure" ? 0 : 1);
    }
    int status = 0;
    ::waitpid(child, &status, 0);
    REQUIRE((WIFSIGNALED(status) || status == 0));
    return WIFSIGNALED(status);
  }

  std::vector<std::string> recover(const DiskOptions& options) const {
    IntentFile file = lock();
    const std::optional<WriteIntent> intent = file.unfinished();
    if (!intent) return {};
    DiskWrite disk(file, *intent, options);
    intent->done || disk.complete() ? disk.finish() : disk.rollBack();
    return disk.notes();
  }

  void saveByRename(const std::string& name, std::string_view bytes) const {
    std::filesystem::rename(scratch.write("saving", bytes), scratch / "tree" / name);
  }

  testing::Scratch scratch;
  TreeBytes before = {{"edit", "edit 1"}, {"gone", "gone"}, {"linked", "linked 1"}};
  TreeBytes after = {{"edit", "edit 2"},
                     {"linked", "linked 2"},
                     {"new", "/"},
                     {"new/deep", "/"},
                     {"new/deep/file", "new"}};
};

DiskOptions onceAt(std::string_view wanted, std::function<void()> action,
                   DiskOptions options = {}) {
  options.beforeStep = [wanted, pending = std::make_shared<std::function<void()>>(
                                    std::move(action))](std::string_view step) {
    if (step == wanted && *pending) std::exchange(*pending, nullptr)();
  };
  return options;
}

DiskOptions lesserFileSystem() { return {.exchange = false, .leases = false}; }

TEST_CASE("a write is all or nothing after kill -9 at every step") {
  for (const DiskOptions& options : {DiskOptions(), lesserFileSystem()}) {
    int finished = 0;
    int step = 0;
    for (bool killed = true; killed; ++step) {
      const WriteBench bench;
      killed = WriteBench::killedAt(step, options,
                                    [&](auto& dying) { bench.write(bench.changes(), dying); });
      CAPTURE(step);
      CHECK(bench.recover(options).empty());
      const TreeBytes tree = bench.tree();
      CHECK((tree == bench.before || tree == bench.after));
      CHECK(bench.scratch.read("twin") == tree.at("linked"));
      finished += tree == bench.after ? 1 : 0;
    }
    CHECK(finished > 1);
    CHECK(step - finished > 10);
  }
}

TEST_CASE("a recovery can itself be killed at every step") {
  for (const DiskOptions& options : {DiskOptions(), lesserFileSystem()}) {
    bool killed = true;
    for (int step = 0; killed; ++step) {
      const WriteBench bench;
      REQUIRE(WriteBench::killedAt(0, options, [&](const DiskOptions& dying) {
        bench.write(bench.changes(), onceAt("overwrite", [&] { dying.step("now"); }, options));
      }));
      killed = WriteBench::killedAt(step, options, [&](auto& dying) { bench.recover(dying); });
      CAPTURE(step);
      CHECK(bench.recover(options).empty());
      CHECK((bench.tree() == bench.before));
    }
  }
}

TEST_CASE("a failure at any step takes the whole write back") {
  for (const char* step : {"mkdir", "stage", "fill", "exchange", "create", "overwrite", "sync"}) {
    const WriteBench bench;
    const auto fail = [] { throwSystemError("Cannot write", ENOSPC); };
    CAPTURE(step);
    CHECK(testing::failureOf([&] {
            bench.write(bench.changes(), onceAt(step, fail));
          }).starts_with("io_error"));
    CHECK((bench.tree() == bench.before));
    CHECK(!bench.lock().unfinished());
  }
}

TEST_CASE("a file that changed after the crash is not rolled back, and its old version is kept") {
  const WriteBench bench;
  REQUIRE(WriteBench::killedAt(0, {}, [&](const DiskOptions& dying) {
    bench.write(bench.changes(), onceAt("create", [&] { dying.step("now"); }));
  }));
  bench.scratch.write("tree/edit", "the user's");
  CHECK(bench.recover({}).at(0).starts_with("edit was not put back"));
  CHECK(bench.scratch.read("tree/edit") == "the user's");
  CHECK(bench.kept() == "edit 1");
}

TEST_CASE("a save that lands between the check and the exchange stays") {
  for (const DiskOptions& options : {DiskOptions(), lesserFileSystem()}) {
    for (const char* after : {"ours", static_cast<const char*>(nullptr)}) {
      WriteBench bench;
      const DiskOptions racing =
          onceAt("exchange", [&] { bench.saveByRename("edit", "theirs"); }, options);
      CHECK(testing::failureOf([&] {
              bench.write({bench.change("edit", after)}, racing);
            }).starts_with("stale"));
      bench.before["edit"] = "theirs";
      CHECK((bench.tree() == bench.before));
    }
  }
}

TEST_CASE("of two saves around the exchange, the later stays") {
  WriteBench bench;
  DiskOptions racing;
  racing.beforeStep = [&](std::string_view step) {
    if (step == "exchange" || step == "verify") bench.saveByRename("edit", step);
  };
  CHECK(testing::failureOf([&] {
          bench.write({bench.change("edit", "ours")}, racing);
        }).starts_with("stale"));
  bench.before["edit"] = "verify";
  CHECK((bench.tree() == bench.before));
}

TEST_CASE("a displaced save that cannot be traded back is kept") {
  const WriteBench bench;
  DiskOptions racing;
  racing.beforeStep = [&](std::string_view step) {
    if (step == "exchange") bench.saveByRename("edit", "theirs");
    if (step == "verify") std::filesystem::remove(bench.scratch / "tree/edit");
  };
  CHECK(testing::failureOf([&] {
          bench.write({bench.change("edit", "ours")}, racing);
        }).starts_with("stale"));
  CHECK(bench.kept() == "theirs");
}

TEST_CASE("without leases, an append between the check and the exchange stays") {
  const WriteBench bench;
  const DiskOptions racing = onceAt(
      "exchange",
      [&] { writeAll(openFile(bench.scratch / "tree/edit", O_WRONLY | O_APPEND).get(), "+", ""); },
      lesserFileSystem());
  CHECK(testing::failureOf([&] {
          bench.write({bench.change("edit", "ours")}, racing);
        }).starts_with("stale"));
  CHECK(bench.scratch.read("tree/edit") == "edit 1+");
}

TEST_CASE("a file that is created during the write is not replaced") {
  const WriteBench bench;
  const DiskOptions racing =
      onceAt("create", [&] { bench.scratch.write("tree/new/deep/file", "theirs"); });
  CHECK(testing::failureOf([&] { bench.write(bench.changes(), racing); }).starts_with("exists"));
  CHECK(bench.scratch.read("tree/new/deep/file") == "theirs");
  CHECK(bench.scratch.read("tree/edit") == "edit 1");
}

TEST_CASE("an old version that is written to after it was replaced is kept") {
  const WriteBench bench;
  const Fd late = openFile(bench.scratch / "tree/edit", O_WRONLY | O_APPEND);
  bench.write({bench.change("edit", "ours")},
              onceAt("finish", [&] { writeAll(late.get(), "+", ""); }, lesserFileSystem()));
  CHECK(bench.scratch.read("tree/edit") == "ours");
  CHECK(bench.kept() == "edit 1+");
}

TEST_CASE("a link that is swapped in during the write is not followed") {
  for (const char* step : {"record", "stage", "exchange"}) {
    const WriteBench bench;
    bench.scratch.write("tree/sub/file", "same");
    bench.scratch.write("outside/file", "same");
    const auto swapFolder = [&] {
      std::filesystem::rename(bench.scratch / "tree/sub", bench.scratch / "tree/moved");
      std::filesystem::create_symlink(bench.scratch / "outside", bench.scratch / "tree/sub");
    };
    const auto swapFile = [&] {
      std::filesystem::remove(bench.scratch / "tree/edit");
      std::filesystem::create_symlink(bench.scratch / "twin", bench.scratch / "tree/edit");
    };
    testing::failureOf(
        [&] { bench.write({bench.change("sub/file", "ours")}, onceAt(step, swapFolder)); });
    CHECK(bench.scratch.read("outside/file") == "same");
    CHECK(testing::failureOf([&] {
            bench.write({bench.change("edit", "ours")}, onceAt(step, swapFile));
          }).starts_with("stale"));
    CHECK(bench.scratch.read("twin") == "linked 1");
  }
}

TEST_CASE("modes and links are written and taken back") {
  const WriteBench bench;
  std::vector<DiskChange> changes = {bench.change("edit", "edit 1"), bench.change("gone", "edit")};
  changes[0].after.value().mode = 0750;
  changes[1].after.value().symlink = true;
  IntentFile file = bench.lock();
  DiskWrite disk(file);
  disk.commit(changes);
  CHECK(readDisk(changes[0].path).content.value().mode == 0750);
  CHECK(std::filesystem::read_symlink(bench.scratch / "tree/gone") == "edit");
  disk.rollBack();
  CHECK(readDisk(changes[0].path).content.value().mode == 0600);
  CHECK((bench.tree() == bench.before));
}

TEST_CASE("the intent file locks, ignores a torn record and refuses a newer format") {
  const WriteBench bench;
  {
    IntentFile file = bench.lock();
    CHECK(!IntentFile::tryLock(bench.scratch / "state/intent"));
    file.record({.files = {{bench.change("edit", "").path, "spare", "1", std::nullopt}}});
    CHECK(file.unfinished().value().files.at(0).path.relative == "edit");
  }
  const std::string whole = bench.scratch.read("state/intent");
  for (size_t length = 0; length < whole.size(); ++length) {
    bench.scratch.write("state/intent", whole.substr(0, length));
    CHECK(!bench.lock().unfinished());
  }
  bench.scratch.write("state/intent", "lockstep-write 2\nO");
  CHECK(testing::failureOf([&] { bench.lock().unfinished(); }).starts_with("unsupported"));
}

#ifndef LOCKSTEP_PORTABLE

/// Has another thread open the file that is at this path now, which must be under a lease.
std::jthread openAgainstLease(const Path& file, int flags, const std::function<void(Fd)>& use) {
  // An open that may not wait starts the break of the lease just as one that waits does.
  const Fd probe(::open(file.c_str(), flags | O_NONBLOCK | O_CLOEXEC));
  REQUIRE(!probe);
  const Fd pinned = openFile(file, O_PATH);
  return std::jthread([fd = Fd::duplicate(pinned.get()), flags, use] {
    use(openFile("/proc/self/fd/" + std::to_string(fd.get()), flags));
  });
}

TEST_CASE("an append that is held up by the lease lands in the file that stays") {
  const WriteBench bench;
  std::jthread appender;
  const DiskOptions racing = onceAt("exchange", [&] {
    appender = openAgainstLease(bench.scratch / "tree/edit", O_WRONLY | O_APPEND,
                                [](Fd file) { writeAll(file.get(), "+", ""); });
  });
  CHECK(testing::failureOf([&] {
          bench.write({bench.change("edit", "ours")}, racing);
        }).starts_with("stale"));
  appender.join();
  CHECK(bench.scratch.read("tree/edit") == "edit 1+");
}

TEST_CASE("a reader that opens the new file just before it is taken back sees the truth") {
  const WriteBench bench;
  std::jthread reader;
  std::string seen;
  DiskOptions racing;
  racing.beforeStep = [&](std::string_view step) {
    if (step == "exchange") bench.saveByRename("edit", "theirs");
    if (step != "verify") return;
    reader = openAgainstLease(bench.scratch / "tree/edit", O_RDONLY,
                              [&](Fd file) { seen = readAll(file.get(), ""); });
  };
  CHECK(testing::failureOf([&] {
          bench.write({bench.change("edit", "ours")}, racing);
        }).starts_with("stale"));
  reader.join();
  CHECK(seen == "theirs");
}

TEST_CASE("a file that is open for writing is left alone") {
  const WriteBench bench;
  const Fd writer = openFile(bench.scratch / "tree/edit", O_WRONLY);
  CHECK(testing::failureOf([&] {
          bench.write(bench.changes(), {});
        }).starts_with("io_error: Another process has edit open"));
  CHECK((bench.tree() == bench.before));
}

#endif

}  // namespace
}  // namespace lockstep::workspace
