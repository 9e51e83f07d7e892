#include <doctest/doctest.h>

#include "base/files.hpp"
#include "tests/fuzz/targets.hpp"

namespace lockstep::fuzz {
namespace {

TEST_CASE("each target holds on its seeds, which include all that fuzzing has found") {
  size_t tried = 0;
  for (const auto& seed : std::filesystem::recursive_directory_iterator("tests/fuzz/seeds")) {
    if (!seed.is_regular_file()) continue;
    INFO(seed.path().string());
    CHECK_NOTHROW(run(seed.path().parent_path().filename().string(),
                      readFileIfPresent(seed.path()).value_or("")));
    ++tried;
  }
  CHECK(tried > 0);
}

}  // namespace
}  // namespace lockstep::fuzz
