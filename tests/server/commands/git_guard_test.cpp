#include "server/commands/git_guard.hpp"

#include <doctest/doctest.h>

namespace lockstep::commands {
namespace {

bool onlyTracks(const std::string& before, const std::string& after) {
  return withoutBranchTracking(before) == withoutBranchTracking(after);
}

TEST_CASE("only what a branch tracks may change unnoticed") {
  const std::string core = "[core]\n\tbare = false\n";
  const std::string branch = "[branch \"fix/a-1\"]\n\tremote = origin\n\tmerge = refs/heads/main\n";
  CHECK(onlyTracks(core, core + branch));
  CHECK(onlyTracks(branch + core, core));

  CHECK_FALSE(onlyTracks(core, core + "# a comment\n"));
  CHECK_FALSE(onlyTracks(core, core + branch + "\tmergeOptions = -s custom\n"));
  CHECK_FALSE(onlyTracks(core, core + "[branch \"a\"]\n\tremote = ext::tool\n"));
  CHECK_FALSE(onlyTracks(core, core + "[branch \"a\"] [core] pager = \"x\"]\n"));
  CHECK_FALSE(onlyTracks(core, core + "\tremote = origin\n"));
  // The same lines, but the setting has moved to another section.
  CHECK_FALSE(onlyTracks("[core]\n" + branch + "\tpager = x\n", "[core]\n\tpager = x\n"));
  CHECK_FALSE(onlyTracks("[alias]\n\ta = b \\\n", "[alias]\n\ta = b \\\n" + branch));
}

}  // namespace
}  // namespace lockstep::commands
