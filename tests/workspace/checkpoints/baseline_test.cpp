#include "workspace/checkpoints/baseline.hpp"

#include <doctest/doctest.h>
#include <fmt/format.h>

#include <filesystem>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "tests/support/scratch.hpp"
#include "workspace/checkpoints/states.hpp"
#include "workspace/tree/name_index.hpp"

namespace lockstep::checkpoints {
namespace {

namespace fs = std::filesystem;
using Contents = std::map<std::string, std::string>;

struct TrackedRoot {
  explicit TrackedRoot(size_t watchLimit = 1000)
      : baseline(root.path(), watcher, Capturer(spool, 100), {.watchLimit = watchLimit}) {}

  /// "path: before -> after" for each change.
  std::string changes() {
    const auto show = [](const std::optional<Version>& version) {
      return version ? version->read().value_or("(lost)") : "(none)";
    };
    std::vector<std::string> lines;
    for (const Change& change : baseline.sweep().changes) {
      lines.push_back(
          fmt::format("{}: {} -> {}", change.path, show(change.before), show(change.after)));
    }
    return join(lines, "; ");
  }

  /// Makes all that exists older than the last sweep, as a coarse clock sees it.
  void settle() {
    const int64_t written = tree::fileClockNow();
    while (tree::fileClockNow() <= written + 10'000'000) baseline.sweep();
    baseline.sweep();
  }

  testing::Scratch root;
  testing::Scratch state;
  std::shared_ptr<Spool> spool = std::make_shared<Spool>(state.path(), 1 << 20);
  std::shared_ptr<tree::Watcher> watcher = std::make_shared<tree::Watcher>();
  Baseline baseline;
};

Contents contentsOf(const Path& root) {
  Contents contents;
  for (const auto& entry : fs::recursive_directory_iterator(root)) {
    if (!entry.is_regular_file()) continue;
    contents[entry.path().lexically_relative(root)] = readFileIfPresent(entry.path()).value_or("");
  }
  return contents;
}

/// Writes, removes or moves something among a few names, so that they collide often.
void disturb(const testing::Scratch& root, std::mt19937& random) {
  const auto anyPath = [&] {
    Path path;
    for (size_t depth = 1 + random() % 3; depth > 0; --depth)
      path /= std::string(1, "abc"[random() % 3]);
    return path;
  };
  std::error_code impossible;
  const Path path = anyPath();
  switch (random() % 5) {
    case 0: fs::remove_all(root / path, impossible); break;
    case 1: fs::rename(root / path, root / anyPath(), impossible); break;
    default:
      fs::create_directories((root / path).parent_path(), impossible);
      if (!impossible && !fs::is_directory(root / path)) {
        root.write(path, std::to_string(random() % 10));
      }
  }
}

void applyTo(Contents& contents, const Change& change) {
  const auto known = contents.find(change.path);
  REQUIRE((known != contents.end()) == change.before.has_value());
  if (change.before) REQUIRE(change.before->read() == known->second);
  if (change.after) {
    contents[change.path] = change.after->read().value_or("(lost)");
  } else {
    contents.erase(known);
  }
}

TEST_CASE("both indexes follow random changes with all, some or no watches") {
  for (const size_t watches : {1000, 3, 0}) {
    CAPTURE(watches);
    std::mt19937 random(static_cast<unsigned>(7 + watches));
    TrackedRoot tracked(watches);
    const auto wanted = [](const std::string& path, tree::Kind kind) {
      return kind == tree::Kind::file && path.ends_with('c');
    };
    tree::NameIndex names(tracked.root.path(), tracked.watcher, wanted, watches);
    Contents contents;
    tracked.baseline.sweep();
    for (int round = 0; round < 250; ++round) {
      CAPTURE(round);
      for (size_t count = random() % 6; count > 0; --count) disturb(tracked.root, random);
      for (const Change& change : tracked.baseline.sweep().changes) applyTo(contents, change);
      REQUIRE(contents == contentsOf(tracked.root.path()));

      names.refresh();
      std::map<std::string, tree::Kind> expected;
      for (const auto& [path, bytes] : contents) {
        if (path.ends_with('c')) expected[path] = tree::Kind::file;
      }
      REQUIRE(names.found() == expected);
    }
  }
}

TEST_CASE("a change is found after the queue of notices has overflowed") {
  const auto limit = readFileIfPresent("/proc/sys/fs/inotify/max_queued_events").value_or("0");
  TrackedRoot tracked;
  tracked.root.write("deep/kept", "old");
  const std::vector<Path> noisy = {tracked.root.write("a", ""), tracked.root.write("b", "")};
  tree::NameIndex names(tracked.root.path(), tracked.watcher,
                        [](const std::string& path, tree::Kind) { return path.ends_with(".env"); });
  names.refresh();
  tracked.baseline.sweep();

  // Two files in turn, since the kernel joins equal notices.
  for (size_t count = std::min(std::stoul(limit), 200'000UL) + 10; count > 0; --count) {
    fs::permissions(noisy[count % 2], fs::perms::owner_read, fs::perm_options::add);
  }
  tracked.root.write("deep/kept", "new");
  tracked.root.write("late/.env", "fake");
  CHECK(tracked.changes() == "deep/kept: old -> new; late/.env: (none) -> (lost)");
  names.refresh();
  CHECK(names.found().contains("late/.env"));
  tracked.root.write("late/more", "x");
  CHECK(tracked.changes() == "late/more: (none) -> x");
}

TEST_CASE("an index keeps its notices when another reads first, asks for less or leaves") {
  TrackedRoot tracked;
  tracked.root.write("deep/kept", "old");
  tracked.settle();
  {
    tree::NameIndex names(tracked.root.path(), tracked.watcher,
                          [](const std::string&, tree::Kind) { return false; });
    names.refresh();
    tracked.root.write("deep/kept", "new");
    names.refresh();
    CHECK(tracked.changes() == "deep/kept: old -> new");
  }
  tracked.settle();
  tracked.root.write("deep/kept", "end");
  CHECK(tracked.changes() == "deep/kept: new -> end");
}

TEST_CASE("a write is found though its size and time are put back") {
  TrackedRoot tracked(0);
  const Path file = tracked.root.write("f", "one");
  const auto time = fs::last_write_time(file);
  tracked.settle();
  tracked.root.write("f", "two");
  fs::last_write_time(file, time);
  CHECK(tracked.changes() == "f: one -> two");
  tracked.root.write("f", "two");
  CHECK(tracked.changes().empty());
}

TEST_CASE("a file that was only out of sight is not taken for a new one") {
  TrackedRoot tracked;
  tracked.root.write(".gitignore", "out");
  tracked.root.write("out/same", "1");
  tracked.root.write("out/edited", "2");
  tracked.settle();
  tracked.root.write("out/edited", "3");

  SUBCASE("the rule is removed") {
    fs::remove(tracked.root / ".gitignore");
    CHECK(tracked.changes() == ".gitignore: out -> (none); out/edited: (lost) -> 3");
    tracked.root.write("out/same", "4");
    CHECK(tracked.changes() == "out/same: 1 -> 4");
  }
  SUBCASE("it is moved into sight") {
    const auto folder = tree::Folder::open(tracked.root.path(), "out");
    const bool knowsBirth = folder && folder->birthTime("same");
    fs::rename(tracked.root / "out/same", tracked.root / "moved");
    CHECK(tracked.changes() == (knowsBirth ? "moved: (lost) -> 1" : "moved: (none) -> 1"));
  }
}

TEST_CASE("ignoring a file neither deletes it nor hides the change that came with the rule") {
  TrackedRoot tracked;
  tracked.root.write("src/changed", "1");
  tracked.root.write("src/same", "2");
  tracked.baseline.sweep();
  tracked.root.write("src/changed", "3");
  tracked.root.write("src/new", "4");
  tracked.root.write(".gitignore", "src");
  CHECK(tracked.changes() == ".gitignore: (none) -> src; src/changed: 1 -> 3");
  tracked.root.write("src/same", "5");
  CHECK(tracked.changes().empty());
}

TEST_CASE("links are never followed, and a write through one name shows under the other") {
  TrackedRoot tracked;
  const testing::Scratch outside;
  outside.write("private", "fake secret");
  tracked.root.write("dir/one", "1");
  tracked.baseline.sweep();
  fs::create_directory_symlink(outside.path(), tracked.root / "out");
  CHECK(tracked.changes() == "out: (none) -> " + outside.path().string());

  fs::create_hard_link(tracked.root / "dir/one", tracked.root / "two");
  tracked.root.write("two", "2");
  CHECK(tracked.changes() == "dir/one: 1 -> 2; two: (none) -> 2");
  tracked.root.write("two", "3");
  CHECK(tracked.changes() == "dir/one: 2 -> 3; two: 2 -> 3");
}

TEST_CASE("sensitive and large files are seen to change, and are not copied") {
  TrackedRoot tracked;
  tracked.root.write(".aws/credentials", "fake");
  tracked.root.write("large", std::string(101, 'x'));
  tracked.baseline.sweep();
  tracked.root.write(".aws/credentials", "longer fake");
  fs::remove(tracked.root / "large");
  CHECK(tracked.changes() == ".aws/credentials: (lost) -> (lost); large: (lost) -> (none)");
  CHECK(tracked.spool->bytesUsed() == 0);
}

TEST_CASE("a state is compared by content, also by a later process") {
  TrackedRoot tracked;
  Store store(tracked.state.path(), 1 << 20);
  States states(tracked.baseline, store);
  tracked.root.write("a", "1");
  tracked.root.write("d/b", "2");
  tracked.baseline.sweep();
  const Buffers typed = {{"a", std::make_shared<const std::string>("typed")}};
  const std::string state = store.put(states.present(typed).encode());
  const auto changed = [&](States& of, const Buffers& buffers) {
    const auto paths = of.changedSince(std::vector{state}, buffers).front();
    return paths ? join(*paths, " ") : "(unknown)";
  };

  CHECK(changed(states, typed).empty());
  CHECK(changed(states, {}) == "a");
  tracked.root.write("a", "typed");
  tracked.root.write("c", "3");
  fs::remove_all(tracked.root / "d");
  states.note(tracked.baseline.sweep());
  CHECK(changed(states, {}) == "c d/b");

  States later(tracked.baseline, store);
  CHECK(changed(later, {}) == "c d/b");
  tracked.root.write("d/b", "2");
  fs::remove(tracked.root / "c");
  later.note(tracked.baseline.sweep());
  CHECK(changed(later, {}).empty());
  fs::remove(tracked.state / "objects" / state);
  CHECK(changed(later, {}) == "(unknown)");
}

TEST_CASE("bytes that were written after the look at a file get their own stamp") {
  const TrackedRoot tracked;
  const std::string name = "saved.txt";
  const tree::Folder folder = tree::Folder::open(tracked.root.path(), "").value();
  tracked.root.write(name, "");
  ScannedFile emptied{
      .folder = folder, .name = name, .path = name, .stamp = folder.stamp(name).value()};
  tracked.root.write(name, "mine");

  CHECK(Capturer(tracked.spool, 100).captureLatest(emptied).value().read() == "mine");
  CHECK(emptied.stamp == folder.stamp(name));
}

}  // namespace
}  // namespace lockstep::checkpoints
