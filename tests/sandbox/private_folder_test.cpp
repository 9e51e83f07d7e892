#include "sandbox/private_folder.hpp"

#include <doctest/doctest.h>

#include "tests/support/scratch.hpp"

namespace lockstep::sandbox {
namespace {

TEST_CASE("links that a command left in a private folder are replaced, never followed") {
  const testing::Scratch scratch;
  const Path precious = scratch.write("outside/git/config", "mine");
  create_directories(scratch / "home/real");
  create_symlink(scratch / "outside", scratch / "home/.config");
  create_symlink(precious, scratch / "home/real/file");

  writeBeneath(scratch / "home", ".config/git/config", "generated");
  touchBeneath(scratch / "home", "real/file");

  CHECK(scratch.read("outside/git/config") == "mine");
  CHECK(scratch.read("home/.config/git/config") == "generated");
  CHECK_FALSE(is_symlink(scratch / "home/real/file"));
}

TEST_CASE("removing a tree takes read-only folders and spares what it links to") {
  const testing::Scratch scratch;
  scratch.write("outside/file", "mine");
  scratch.write("tmp/modules/cache/file", "");
  create_symlink(scratch / "outside", scratch / "tmp/link");
  permissions(scratch / "tmp/modules/cache", std::filesystem::perms::none);

  removeTree(scratch / "tmp");

  CHECK_FALSE(exists(scratch / "tmp"));
  CHECK(scratch.read("outside/file") == "mine");
}

}  // namespace
}  // namespace lockstep::sandbox
