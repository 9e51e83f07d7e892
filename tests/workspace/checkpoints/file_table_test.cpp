#include "workspace/checkpoints/file_table.hpp"

#include <doctest/doctest.h>

#include <map>

#include "tests/support/scratch.hpp"

namespace lockstep::checkpoints {
namespace {

TEST_CASE("a table gives each file back as it was put") {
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
  variant("before any repository").repository = nullptr;
  variant("committed");
  variant("grown while it was read").size = 5;
  variant("in a submodule").repository = git::Repository::openObjects(objects.path());
  variant("lost").loss = Loss::sensitive;
  variant("secured again").writtenAt = 0;

  FileTable table;
  for (const auto& [name, version] : versions) table.put(name, {stamp, version, name == "lost"});
  size_t visited = 0;
  table.forEach([&](const std::string& name, const TrackedFile& file) {
    CAPTURE(name);
    CHECK(file.version == versions.at(name));
    CHECK(file.stamp == stamp);
    CHECK(file.racy == (name == "lost"));
    ++visited;
  });
  CHECK(visited == versions.size());

  table.put("lost", {stamp, committed});
  CHECK(table.find("lost").value().version == committed);
  table.erase("lost");
  CHECK_FALSE(table.find("lost"));
}

}  // namespace
}  // namespace lockstep::checkpoints
