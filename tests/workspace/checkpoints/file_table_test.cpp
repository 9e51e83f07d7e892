#include "workspace/checkpoints/file_table.hpp"

#include <doctest/doctest.h>

#include <map>
#include <random>

#include "tests/support/scratch.hpp"

namespace lockstep::checkpoints {
namespace {

bool areSame(const TrackedFile& one, const TrackedFile& other) {
  return one.stamp == other.stamp && one.version == other.version && one.racy == other.racy;
}

TEST_CASE("a table gives each file back as it was put, in whatever order") {
  const testing::Scratch objects;
  const auto repository = git::Repository::openObjects(objects.path());
  REQUIRE(repository);
  const tree::Stamp stamp{.inode = 1, .size = 2, .modified = 3, .changed = 4, .mode = 0100755};
  const Version committed{.id = git::ObjectId::ofBlob("hi"),
                          .mode = stamp.mode,
                          .size = stamp.size,
                          .repository = repository,
                          .writtenAt = stamp.changed};
  std::map<std::string, Version> versions;
  const auto variant = [&](const char* name) -> Version& { return versions[name] = committed; };
  variant("not in git").repository = nullptr;
  variant("committed");
  variant("grown while it was read").size = 5;
  variant("in a submodule").repository = git::Repository::openObjects(objects.path());
  variant("lost").loss = Loss::sensitive;
  variant("secured again").writtenAt = 0;

  std::vector<Version> kinds;
  kinds.reserve(versions.size());
  for (const auto& [name, version] : versions) kinds.push_back(version);
  for (unsigned seed = 0; seed < 50; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    FileTable table;
    std::map<std::string, TrackedFile> expected;
    for (size_t step = 0; step < 100; ++step) {
      // First in order, as a scan adds them.
      const std::string name = std::to_string(10 + (step < 10 ? 2 * step : random() % 24));
      if (random() % 4 == 0) {
        table.erase(name);
        expected.erase(name);
      } else {
        const Version& version = random() % 2 == 0 ? committed : kinds[random() % kinds.size()];
        table.put(name, expected[name] = {stamp, version, random() % 2 == 0});
      }
      if (step % 10 == 0) table.shrink();
      REQUIRE(table.find(name).has_value() == expected.contains(name));
      REQUIRE(table.anyName([](std::string_view one) { return one == "14"; }) ==
              expected.contains("14"));
      auto next = expected.begin();
      table.forEach([&](const std::string& visited, const TrackedFile& file) {
        REQUIRE((next != expected.end() && next->first == visited));
        REQUIRE(areSame(file, next->second));
        REQUIRE(areSame(table.find(visited).value(), next->second));
        ++next;
      });
      REQUIRE(next == expected.end());
    }
  }
}

}  // namespace
}  // namespace lockstep::checkpoints
