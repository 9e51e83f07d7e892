#include "server/session/old_logs.hpp"

#include <doctest/doctest.h>

#include "server/tools/tools.hpp"
#include "tests/support/scratch.hpp"
#include "workspace/text/diff.hpp"

namespace lockstep::session {
namespace {

std::string filesIn(const std::string& diff) {
  return events::encode(changesInDiff(diff).files).dump();
}

TEST_CASE("an old turn's files are read from its diff") {
  using workspace::diffFile;
  CHECK(filesIn(diffFile("a", "-- x\nk", "++ y\nk").text + diffFile("b\n\"", {}, "").text) ==
        R"([{"path":"a","status":"modified","added":1,"removed":1,"diffLines":[0,7]},)"
        R"({"path":"b\n\"","status":"added","added":0,"removed":0,"diffLines":[7,9]}])");
  CHECK(filesIn("diff --git a/s h b/s h\nold mode 100644\nnew mode 100755\n" +
                diffFile("s h", "", "x\n").text) ==
        R"([{"path":"s h","status":"modified","beforeMode":"100644","afterMode":"100755",)"
        R"("added":1,"removed":0,"diffLines":[0,7]}])");
  const std::string binary(1, '\0');
  CHECK(
      filesIn(diffFile("x and y", binary, {}).text + diffFile("p and q", binary, "").text +
              "# big changed, but it was too large.\n") ==
      R"([{"path":"x and y","status":"deleted","added":0,"removed":0,"diffLines":[0,1],"binary":true},)"
      R"({"path":"p and q","status":"modified","added":0,"removed":0,"diffLines":[1,2],"binary":true},)"
      R"({"path":"big","status":"modified","added":0,"removed":0,"diffLines":[2,3]}])");
}

TEST_CASE("an old call is worded from arguments that are kept beside the log") {
  const testing::Scratch folder;
  const journal::Blobs blobs(folder.path());
  const std::string patch = "*** Begin Patch\n*** Add File: big\n" +
                            std::string(size_t{1} << 20, '+') + "\n*** End Patch";
  events::Event event{.type = "tool.requested",
                      .data = {{"name", "apply_patch"}, {"arguments", {{"patch", patch}}}}};
  std::vector<Path> written;
  blobs.extract(event.data, written);
  REQUIRE(written.size() == 1);
  CHECK(derivedMembers(event, blobs, tools::builtInTools()).dump() ==
        R"({"kind":"edit","title":"Edit big","paths":["big"]})");
  event.data.set("title", "Logged");
  CHECK(derivedMembers(event, blobs, tools::builtInTools()).isNull());
}

}  // namespace
}  // namespace lockstep::session
